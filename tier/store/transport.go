package store

import (
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// idleConnections lets a full window of read-ahead and the uploads beside
	// it all find a warm connection.
	idleConnections = 128
	idleTimeout     = 30 * time.Second
	maxUnsentBytes  = 256 << 10
	maxRefusalBytes = 64 << 10
)

// transport carries the requests of both SDKs. It reports progress and faults
// straight to the attempt, so they mean the same under either. (Left to itself,
// minio-go turns any 404 into "no such key".)
type transport struct {
	pool *http.Transport
	// versioned is set once an answer has named an object's version, which takes
	// no permission to learn.
	versioned atomic.Bool
}

func newTransport(cfg Config) (*transport, error) {
	trust, err := trusting(cfg.CAFile)
	if err != nil {
		return nil, err
	}
	// With a dialer of its own the pool stays on HTTP/1.1, where parallel
	// requests get a connection each. Stores limit the rate per connection.
	return &transport{pool: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 2 * cfg.StallTimeout, Control: limitUnsent}).DialContext,
		TLSClientConfig:     trust,
		TLSHandshakeTimeout: 2 * cfg.StallTimeout, // a dial outlives the attempt that began it
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true,
	}}, nil
}

// limitUnsent keeps the kernel from taking megabytes of an upload at once and
// draining them out of sight, which on a slow link would look like a stall.
func limitUnsent(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		// A kernel without the option still carries the upload.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
	})
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	a := attemptOf(req.Context())
	resp, err := t.exchange(a, req)
	if err != nil {
		a.fail(err)
	}
	return resp, err
}

func (t *transport) exchange(a *attempt, req *http.Request) (*http.Response, error) {
	resp, err := t.pool.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	a.moved()
	resp.Body = watchedBody{resp.Body, a}
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		err = readRefusal(a, resp)
	case resp.StatusCode == http.StatusPartialContent && resp.Header.Get("Content-Range") == "":
		err = errors.New("the store sent part of an object without saying which")
	case req.Method == http.MethodGet && resp.ContentLength == 0 && resp.Header.Get("ETag") == `""`:
		// SeaweedFS serves a folder so. An empty object has an ETag.
		err = &refusal{Status: resp.StatusCode, Code: codeNoSuchKey}
	default:
		if version := resp.Header.Get("X-Amz-Version-Id"); version != "" && version != "null" {
			t.versioned.Store(true)
		}
		a.encryption = resp.Header.Get(encryptionHeader)
		return resp, nil
	}
	_ = resp.Body.Close()
	return nil, err
}

func readRefusal(a *attempt, resp *http.Response) *refusal {
	r := &refusal{Status: resp.StatusCode, keys: a.keys}
	// The status stands by itself if the body is broken, or is no document.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxRefusalBytes))
	_ = xml.Unmarshal(body, r)
	r.Region = a.hide(cmp.Or(r.Region, resp.Header.Get("X-Amz-Bucket-Region")))
	return r
}

// watchedBody counts each read of a response as progress.
type watchedBody struct {
	io.ReadCloser
	attempt *attempt
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if n > 0 {
		w.attempt.moved()
	}
	return n, err
}
