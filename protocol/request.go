package protocol

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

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

// NextFrame consumes the length of the next frame on r and returns it, so that the caller can set
// memory aside before reading that many bytes. It refuses an unknown request, and one over
// maxBytes or its own cap. The error is io.EOF if r ends between frames.
func (t *Table) NextFrame(r *bufio.Reader, maxBytes int) (int, error) {
	start, err := peek(r, sizeBytes)
	if err != nil {
		return 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(start)))
	if size < minHeaderBytes || size > maxBytes {
		return 0, fmt.Errorf("%w: a frame of %d bytes is not between %d and %d", ErrMalformed, size, minHeaderBytes, maxBytes)
	}
	if start, err = peek(r, sizeBytes+2); err != nil {
		return 0, err
	}
	key := int16(binary.BigEndian.Uint16(start[sizeBytes:]))
	api, ok := t.lookup(key)
	if !ok {
		return 0, unknownKey(key)
	}
	if api.MaxFrame > 0 && size > api.MaxFrame {
		return 0, fmt.Errorf("%w: %s of %d bytes is over its limit of %d", ErrMalformed, describe(key), size, api.MaxFrame)
	}
	_, err = r.Discard(sizeBytes)
	return size, err
}

func peek(r *bufio.Reader, n int) ([]byte, error) {
	b, err := r.Peek(n)
	if len(b) > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return b, err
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
