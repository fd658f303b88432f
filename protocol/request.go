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
)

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
		return fmt.Errorf("%w: %s of %d bytes is over its limit of %d", ErrMalformed, describe(key), size, api.MaxFrame)
	}
	return nil
}

// Decode parses a frame without its length. The request's byte fields, records among them, share
// the frame's memory; its strings and the header do not. With ErrVersion, the header is still good
// for an answer.
func (t *Table) Decode(frame []byte) (Header, kmsg.Request, error) {
	r := kbin.Reader{Src: frame}
	h := Header{Key: r.Int16(), Version: r.Int16(), CorrelationID: r.Int32()}
	if n := r.Int16(); n > 0 {
		h.ClientID = string(r.Span(int(n)))
	}
	if !r.Ok() {
		return h, nil, fmt.Errorf("%w: the frame ends inside its header", ErrMalformed)
	}
	api, ok := t.lookup(h.Key)
	if !ok {
		return h, nil, unknownKey(h.Key)
	}
	if h.Version < api.Min || h.Version > api.Max {
		return h, nil, fmt.Errorf("%w: %s version %d is not between %d and %d", ErrVersion, describe(h.Key), h.Version, api.Min, api.Max)
	}

	req := api.New()
	req.SetVersion(h.Version)
	if err := decodeBody(&r, req, api.layout); err != nil {
		return h, nil, fmt.Errorf("%w: %s version %d: %w", ErrMalformed, describe(h.Key), h.Version, err)
	}
	return h, req, nil
}

func decodeBody(r *kbin.Reader, req kmsg.Request, layout []field) error {
	if req.IsFlexible() {
		skipTags(r)
	}
	if !r.Ok() {
		return kbin.ErrNotEnoughData
	}
	if layout != nil {
		s := scale{Reader: *r, version: req.GetVersion(), flexible: req.IsFlexible()}
		if err := s.weigh(layout); err != nil {
			return err
		}
	}
	return req.ReadFrom(r.Src)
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
