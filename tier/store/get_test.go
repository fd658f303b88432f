package store

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

func isListing(r *http.Request) bool { return r.URL.Query().Has("list-type") }

func isDownload(r *http.Request) bool { return r.Method == http.MethodGet && !isListing(r) }

// breakAfter drops the connection once n bytes of the body are sent.
func breakAfter(n int) fault {
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		body := relay(w, r, store)
		flush(w, body[:min(n, len(body))])
		panic(http.ErrAbortHandler)
	}
}

func rangeFaults() map[string]fault {
	brokenOnce := first(1, anyRequest, breakAfter(500))
	return map[string]fault{
		"every body breaks": breakAfter(70),
		"range is ignored and a body breaks": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Del("Range")
			brokenOnce(w, r, store)
		},
		"ranges are cut short": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			var start int
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+99))
			store.ServeHTTP(w, r)
		},
		"no length is given": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			flush(w, noise(1000))
		},
		"the wrong range comes once": first(1, anyRequest, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Set("Range", "bytes=200-")
			store.ServeHTTP(w, r)
		}),
	}
}

func TestGetYieldsExactlyItsRange(t *testing.T) {
	data := noise(1000)
	eachService(t, func(t *testing.T, scheme string) {
		for name, f := range rangeFaults() {
			t.Run(name, func(t *testing.T) {
				b, s := openFake(t, scheme)
				put(t, b, "x", data)
				s.inject(f)
				wantRange(t, b, "x", 123, 800, data[123:923])
				wantRange(t, b, "x", 123, -1, data[123:])
				wantRange(t, b, "x", 0, -1, data)
			})
		}
	})
}

func TestTruncatedObjectNeverEndsCleanly(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		put(t, b, "x", noise(1000))
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if resumed := r.Header.Get("Range") != ""; resumed {
				breakAfter(0)(w, r, store)
			}
			breakAfter(10)(w, r, store)
		})
		if got, err := read(t, b, "x", 0, -1); len(got) != 10 || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("got %d bytes and %v, want 10 and an unexpected EOF", len(got), err)
		}
		wantCount(t, b, opGet, resultError, maxAttempts)
	})
}

func TestOnlyAMissingKeyIsNotFound(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		for _, c := range []struct {
			name     string
			fault    fault
			attempts int64
		}{
			{"missing bucket", refuse(http.StatusNotFound, codeNoSuchBucket), 1},
			{"a proxy's 404", func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }, 1},
			{"denial", refuse(http.StatusForbidden, codeAccessDenied), 1},
			{"denial of reads alone", first(always, isDownload, refuse(http.StatusForbidden, codeAccessDenied)), 1},
			{"server fault", refuse(http.StatusInternalServerError, "InternalError"), maxAttempts},
			{"unplaced range", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusPartialContent) }, maxAttempts},
		} {
			b, s := openFake(t, scheme)
			put(t, b, "x", noise(10))
			s.inject(c.fault)
			if _, err := read(t, b, "x", 0, -1); err == nil || errors.Is(err, ErrNotFound) {
				t.Errorf("%s: got %v, want another error", c.name, err)
			}
			wantCount(t, b, opGet, resultError, c.attempts)
		}
	})
}

func TestDeniedKeyThatIsNotListedIsNotFound(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		put(t, b, "xy", noise(10))
		s.inject(first(always, isDownload, refuse(http.StatusForbidden, codeAccessDenied)))
		if _, err := read(t, b, "x", 0, -1); !errors.Is(err, ErrNotFound) {
			t.Fatalf("got %v, want ErrNotFound", err)
		}
	})
}

func TestParallelGetsKeepTheirConnections(t *testing.T) {
	const readers = 64
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		put(t, b, "x", noise(10_000))
		var mu sync.Mutex
		peers := make(map[string]bool)
		for range 2 {
			var together sync.WaitGroup
			together.Add(readers)
			s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				mu.Lock()
				peers[r.RemoteAddr] = true
				mu.Unlock()
				together.Done()
				together.Wait()
				store.ServeHTTP(w, r)
			})
			var gets errgroup.Group
			for range readers {
				gets.Go(func() error { _, err := read(t, b, "x", 10, 9000); return err })
			}
			must(t, gets.Wait())
		}
		if len(peers) != readers {
			t.Fatalf("two rounds of %d reads used %d connections", readers, len(peers))
		}
	})
}
