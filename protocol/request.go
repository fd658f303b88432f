package protocol

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	// ErrMalformed marks a frame that is not a request we can read. Close the connection.
	ErrMalformed = errors.New("malformed request")

	// ErrVersion marks a known request in a version outside the table. ApiVersions is answered in
	// version 0 with UNSUPPORTED_VERSION; for any other request, close the connection.
	ErrVersion = errors.New("unsupported version")

	// ErrOversize comes with ErrMalformed if a request is longer than its kind may be, or lists more.
	ErrOversize = errors.New("oversize request")
)

type oversize struct{ error }

func (oversize) Is(target error) bool { return target == ErrOversize }

const (
	sizeBytes      = 4  // the length before each frame
	minHeaderBytes = 10 // key, version, correlation id and the length of the client id
)

// Header is what precedes a request's body.
type Header struct {
	Key, Version  int16
	CorrelationID int32
	ClientID      string
}

// Admit judges a frame by its length and its first two bytes, before memory is set aside for it.
// It refuses an unknown request, and one over its own cap.
func (t *Table) Admit(key int16, size int) error {
	switch api, ok := t.lookup(key); {
	case size < minHeaderBytes:
		return fmt.Errorf("%w: a frame of %d bytes cannot hold a header", ErrMalformed, size)
	case !ok:
		return unknownKey(key)
	case api.MaxFrame > 0 && size > api.MaxFrame:
		return fmt.Errorf("%w: %w", ErrMalformed, oversize{fmt.Errorf("%s of %d bytes is over its limit of %d", describe(key), size, api.MaxFrame)})
	}
	return nil
}

// Decode parses a frame without its length. The request's byte fields, records among them, share
// the frame's memory; its strings and the header do not. With ErrVersion, the header is still good
// for an answer.
func (t *Table) Decode(frame []byte) (Header, kmsg.Request, error) {
	e, err := t.Open(frame, 0)
	if err != nil {
		return e.Header, nil, err
	}
	req, err := e.Decode()
	return e.Header, req, err
}

// An Envelope is a request that has been weighed, and not yet decoded.
type Envelope struct {
	Header
	// Items is its weight, in list items of about a hundred bytes once decoded. Partitions
	// of them name a partition. Both are zero for a private request.
	Items, Partitions int

	req  kmsg.Request
	body []byte
}

// Open is the first half of Decode, which allocates little. It lets the request list extra items
// beyond the usual limit.
func (t *Table) Open(frame []byte, extra int) (Envelope, error) {
	r := kbin.Reader{Src: frame}
	e := Envelope{Header: Header{Key: r.Int16(), Version: r.Int16(), CorrelationID: r.Int32()}}
	if n := r.Int16(); n > 0 {
		e.ClientID = string(r.Span(int(n)))
	}
	if !r.Ok() {
		return e, fmt.Errorf("%w: the frame ends inside its header", ErrMalformed)
	}
	api, ok := t.lookup(e.Key)
	if !ok {
		return e, unknownKey(e.Key)
	}
	if e.Version < api.Min || e.Version > api.Max {
		return e, fmt.Errorf("%w: %s version %d is not between %d and %d", ErrVersion, describe(e.Key), e.Version, api.Min, api.Max)
	}

	e.req = api.New()
	if e.req.SetVersion(e.Version); e.req.IsFlexible() {
		skipTags(&r)
	}
	if e.body = r.Src; !r.Ok() {
		return e, e.malformed(kbin.ErrNotEnoughData)
	}
	if api.layout != nil {
		s := scale{Reader: r, version: e.Version, flexible: e.req.IsFlexible(), extra: int64(extra)}
		if err := s.weigh(api.layout); err != nil {
			return e, e.malformed(err)
		}
		e.Items, e.Partitions = int(s.entries), int(s.partitions)
	}
	return e, nil
}

// Decode is the second half, for an Envelope that came without an error.
func (e *Envelope) Decode() (kmsg.Request, error) {
	if err := e.req.ReadFrom(e.body); err != nil {
		return nil, e.malformed(err)
	}
	return e.req, nil
}

func (h Header) malformed(err error) error {
	return fmt.Errorf("%w: %s version %d: %w", ErrMalformed, describe(h.Key), h.Version, err)
}

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}

func unknownKey(key int16) error {
	return fmt.Errorf("%w: %s is not supported", ErrMalformed, describe(key))
}

func describe(key int16) string { return fmt.Sprintf("request %d (%s)", key, kmsg.NameForKey(key)) }
