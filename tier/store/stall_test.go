package store

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// onFakeClock runs test on each S3 driver in a bubble, where sleeping is free.
func onFakeClock(t *testing.T, test func(t *testing.T, b *Bucket, s *fakeStore)) {
	eachService(t, func(t *testing.T, scheme string) {
		synctest.Test(t, func(t *testing.T) {
			b, s := openPiped(t, scheme)
			test(t, b, s)
		})
	})
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestUnansweredRequestIsRetried(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, s *fakeStore) {
		for op, call := range map[op]func(){
			opPut:    func() { put(t, b, "a/x", noise(10)) },
			opList:   func() { list(t, b, "a/") },
			opDelete: func() { must(t, b.Delete(t.Context(), []string{"a/y"})) },
			opProbe:  func() { must(t, b.Probe(t.Context())) },
		} {
			s.inject(first(1, anyRequest, hang))
			call()
			wantCount(t, b, op, resultStalled, 1)
		}
		wantRange(t, b, "a/x", 0, -1, noise(10))
	})
}

func TestRetriesAreBounded(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, s *fakeStore) {
		s.inject(hang)
		_, err := read(t, b, "a/x", 0, -1)
		wantError(t, err, "get ", "bucket/pre/fix/a/x", "no bytes moved for 1m0s")
		wantCount(t, b, opGet, resultStalled, maxAttempts)
		if stats := b.Stats(); stats.LastError != err.Error() || !stats.LastErrorAt.Equal(time.Now()) {
			t.Fatalf("the last error is %q at %v, want %q now", stats.LastError, stats.LastErrorAt, err)
		}
		wantError(t, b.Probe(t.Context()), "does not answer", "remote.storage.endpoint")
	})
}

func TestStalledBodyIsResumed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, s *fakeStore) {
		data := noise(1000)
		put(t, b, "x", data)
		s.inject(first(1, anyRequest, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			flush(w, relay(w, r, store)[:400])
			<-r.Context().Done()
		}))
		wantRange(t, b, "x", 0, -1, data)
		wantCount(t, b, opGet, resultStalled, 1)
		if got := b.Stats().GetBytes; got != 1000 {
			t.Fatalf("downloaded %d bytes for an object of 1000", got)
		}
	})
}

func TestSlowTransferIsNoStall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, s *fakeStore) {
		pause := b.cfg.StallTimeout / 4
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			var body bytes.Buffer
			for err := error(nil); err == nil; time.Sleep(pause) {
				_, err = io.CopyN(&body, r.Body, 32<<10)
			}
			r.Body = io.NopCloser(&body)
			answer := relay(w, r, store)
			for piece := range slices.Chunk(answer, len(answer)/10+1) {
				time.Sleep(pause)
				flush(w, piece)
			}
		})
		data := noise(500_000)
		put(t, b, "a/x", data)
		wantRange(t, b, "a/x", 0, -1, data)
		list(t, b, "a/")
		if last := b.Stats().LastError; last != "" {
			t.Fatal(last)
		}
	})
}

func TestIdleReaderIsNoStall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, _ *fakeStore) {
		put(t, b, "x", noise(100_000))
		r, err := b.Get(t.Context(), "x", 0, -1)
		must(t, err)
		defer r.Close()
		for err == nil {
			time.Sleep(2 * b.cfg.StallTimeout)
			_, err = r.Read(make([]byte, 30_000))
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		wantCount(t, b, opGet, resultStalled, 0)
	})
}

func TestThrottlingLengthensTheBackoff(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, s *fakeStore) {
		put(t, b, "x", noise(10))
		var arrivals []time.Time
		slowDown := first(maxAttempts-1, anyRequest, refuse(http.StatusServiceUnavailable, "SlowDown"))
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			arrivals = append(arrivals, time.Now())
			slowDown(w, r, store)
		})
		wantRange(t, b, "x", 0, -1, noise(10))
		wantCount(t, b, opGet, resultThrottled, maxAttempts-1)
		for i, at := range arrivals[1:] {
			if gap, least := at.Sub(arrivals[i]), (throttleFactor*firstBackoff/2)<<i; gap < least {
				t.Errorf("retry %d came after %v, want at least %v", i+1, gap, least)
			}
		}
	})
}
