package store

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"sync"
)

// cheapDigestBytes is the size up to which a body always carries Content-MD5.
//
// MD5 takes a whole core at some 600 MB/s, so a larger body carries it only
// where it buys something: on a network without TLS, on a retry, to a store that
// insists, or under [WithDigest]. No body is hashed for the signature or given any other checksum,
// as many stores refuse those.
const cheapDigestBytes = 1 << 20

type digestKey struct{}

// WithDigest has a store that is reached over HTTP check each body that is put under
// the context, whatever its size.
func WithDigest(ctx context.Context) context.Context {
	return context.WithValue(ctx, digestKey{}, true)
}

// unprotected reports whether bytes sent to endpoint could change on the way
// unnoticed.
func unprotected(endpoint *url.URL) bool {
	if endpoint == nil || endpoint.Scheme == "https" {
		return false
	}
	host := endpoint.Hostname()
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// Put implements [Store]. It may read any part of body more than once, and
// several parts at a time, but none after it has returned.
func (b *Bucket) Put(ctx context.Context, key string, body *io.SectionReader, class Class) error {
	return b.PutPaced(ctx, key, body, class, func(context.Context, int64) error { return nil })
}

// Pace returns once a request with a body of so many bytes may begin. Several
// calls may be in progress at once.
type Pace func(ctx context.Context, bytes int64) error

// PutPaced is Put, and calls pace before it sends the object or each of its parts, but
// not before a retry. No request is open meanwhile, so the wait is never a stall.
func (b *Bucket) PutPaced(ctx context.Context, key string, body *io.SectionReader, class Class, pace Pace) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if b.unencrypted.Load() {
		return fmt.Errorf("put %s/%s: %w", b, key, errNotEncrypted)
	}
	d, err := b.driver()
	if err != nil {
		return err
	}
	if s, ok := d.(service); ok && body.Size() > b.partSize {
		return b.putParts(ctx, s, key, body, pace)
	}
	if err := pace(ctx, body.Size()); err != nil {
		return err
	}
	err = b.send(ctx, key, body, func(ctx context.Context, p payload) error {
		return d.put(ctx, b.loc.prefix+key, p, class)
	})
	if errors.Is(err, errNotEncrypted) {
		b.withdraw(ctx, key)
	}
	return err
}

// send makes a request that carries body, which is an object or a part.
func (b *Bucket) send(ctx context.Context, key string, body *io.SectionReader, put func(context.Context, payload) error) error {
	var attempts int
	var digested bool
	always := body.Size() <= cheapDigestBytes || ctx.Value(digestKey{}) != nil
	try := func(ctx context.Context, _ driver) error {
		attempts++
		digested = b.transport != nil && (always || attempts > 1 || b.digestAll.Load())
		src := &source{body: body, attempt: attemptOf(ctx)}
		defer src.close()
		p, err := src.payload(digested)
		if err != nil {
			return err
		}
		if err := put(ctx, p); err != nil {
			return err
		}
		return b.confirmEncrypted(src.attempt)
	}
	err := b.request(ctx, opPut, key, try)
	// Stores word their demand for Content-MD5 in many ways, so try and see.
	if r, ok := errors.AsType[*refusal](err); ok && r.Status == http.StatusBadRequest && !digested && !r.ofKeys() && !concernsKey(err) {
		if err = b.request(ctx, opPut, key, try); err == nil {
			b.digestAll.Store(true)
		}
	}
	if err == nil {
		b.counters.putBytes.Add(body.Size())
	}
	return err
}

// source lends the caller's bytes to one attempt. Each read is progress, and a
// failed one ends the attempt with the caller's own error.
type source struct {
	attempt *attempt

	mu   sync.Mutex
	body *io.SectionReader // nil once closed: net/http may read on after it has answered
}

func (s *source) payload(digest bool) (payload, error) {
	size := s.body.Size()
	p := payload{SectionReader: io.NewSectionReader(s, 0, size)}
	if digest {
		sum := md5.New()
		if _, err := io.Copy(sum, io.NewSectionReader(s, 0, size)); err != nil {
			return p, err
		}
		p.md5 = base64.StdEncoding.EncodeToString(sum.Sum(nil))
	}
	return p, nil
}

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.body == nil {
		return 0, fs.ErrClosed
	}
	if err := s.attempt.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.body.ReadAt(p, offset)
	if n < len(p) {
		err = permanent{fmt.Errorf("reading what was to be stored: %w", unexpected(err))}
		s.attempt.fail(err)
		return n, err
	}
	s.attempt.moved()
	return n, nil
}

func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.body = nil
}
