package store

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func isPart(number string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == number }
}

func isCompletion(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

// loseAnswer lets the store act, and drops the connection.
func loseAnswer(_ http.ResponseWriter, r *http.Request, store http.Handler) {
	store.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func TestMultipartUploadSurvivesPassingFaults(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		for _, c := range []struct {
			name      string
			fault     fault
			succeeded int64 // requests, of a beginning, ten parts and a completion
		}{
			{"a part fails", first(2, isPart("3"), refuse(http.StatusInternalServerError, "InternalError")), 12},
			{"a part's answer is lost", first(1, isPart("3"), loseAnswer), 12},
			{"the completion fails under status 200", first(1, isCompletion, refuse(http.StatusOK, "InternalError")), 12},
			{"the completion's answer is lost", first(1, isCompletion, loseAnswer), 11},
		} {
			t.Run(c.name, func(t *testing.T) {
				b, s := openFake(t, scheme)
				b.partSize = 100
				s.inject(c.fault)
				put(t, b, "a/x", noise(950))
				wantRange(t, b, "a/x", 0, -1, noise(950))
				wantCount(t, b, opPut, resultOK, c.succeeded)
				wantUnfinished(t, b, "a/", 0)
			})
		}
	})
}

func TestFailedMultipartUploadIsAborted(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		for code, f := range map[string]fault{
			codeAccessDenied: first(always, isPart("3"), refuse(http.StatusForbidden, codeAccessDenied)),
			codeNoSuchUpload: first(always, isCompletion, refuse(http.StatusNotFound, codeNoSuchUpload)),
		} {
			b, s := openFake(t, scheme)
			b.partSize = 100
			s.inject(f)
			wantError(t, b.Put(t.Context(), "a/x", section(noise(950)), Bulk), code)
			wantCount(t, b, opAbort, resultOK, 1)
			wantUnfinished(t, b, "a/", 0)
		}
	})
}

func TestPutStreamsPartsInParallel(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		var arrived, digested atomic.Int64
		all := make(chan struct{})
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			switch {
			case isCompletion(r):
				fmt.Fprint(w, "<CompleteMultipartUploadResult><Bucket>bucket</Bucket></CompleteMultipartUploadResult>")
			case r.Method == http.MethodPut:
				if arrived.Add(1) == parallelParts {
					close(all)
				}
				<-all
				if r.Header.Get("Content-MD5") != "" || r.Header.Get("X-Amz-Content-Sha256") != "UNSIGNED-PAYLOAD" {
					digested.Add(1)
				}
				_, _ = io.Copy(io.Discard, r.Body)
			default:
				store.ServeHTTP(w, r)
			}
		})
		zeros := readerAt(func(p []byte, _ int64) (int, error) { return len(p), nil })
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(t, b.Put(t.Context(), "x", io.NewSectionReader(zeros, 0, parallelParts*partSize), Bulk))
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; spent >= partSize {
			t.Errorf("the upload allocated %d bytes", spent)
		}
		if n := digested.Load(); n > 0 {
			t.Errorf("%d parts were hashed for a trip over loopback", n)
		}
	})
}

func TestStoreThatTakesOnlyContentMD5(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		b.partSize = cheapDigestBytes + 10
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			headers := strings.ToLower(fmt.Sprint(r.Header))
			for _, unwelcome := range []string{"checksum", "trailer", "aws-chunked", "streaming", "if-match", "if-none-match"} {
				if strings.Contains(headers, unwelcome) {
					t.Errorf("%s %s has %q in its headers", r.Method, r.URL, unwelcome)
				}
			}
			if (r.Method == http.MethodPut || r.URL.Query().Has("delete")) && r.Header.Get("Content-MD5") == "" {
				refuse(http.StatusBadRequest, "InvalidRequest")(w, r, store)
				return
			}
			store.ServeHTTP(w, r)
		})
		put(t, b, "small", noise(10))
		put(t, b, "large", noise(cheapDigestBytes+1))
		put(t, b, "parts", noise(cheapDigestBytes+20))
		wantCount(t, b, opPut, resultError, 1)
		wantRange(t, b, "parts", 0, -1, noise(cheapDigestBytes+20))
		must(t, b.Delete(t.Context(), []string{"small", "large", "parts"}))
		wantCount(t, b, opDelete, resultError, 0)
	})
}

func TestBodyDamagedOnTheWayIsSentAgain(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		s.inject(first(1, anyRequest, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			body, _ := io.ReadAll(r.Body)
			body[0]++
			r.Body = io.NopCloser(bytes.NewReader(body))
			store.ServeHTTP(w, r)
		}))
		put(t, b, "x", noise(100))
		wantRange(t, b, "x", 0, -1, noise(100))
	})
}

func TestBatchDeleteThatFailsSingleKeys(t *testing.T) {
	failKey := func(code string) fault {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprintf(w, "<DeleteResult><Error><Key>pre/fix/b</Key><Code>%s</Code></Error></DeleteResult>", code)
		}
	}
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		keys := []string{"a", "b"}
		put(t, b, "a", nil)
		put(t, b, "b", nil)

		s.inject(failKey(codeAccessDenied))
		wantError(t, b.Delete(t.Context(), keys), "pre/fix/b", codeAccessDenied)
		s.inject(failKey(codeNoSuchKey))
		must(t, b.Delete(t.Context(), keys))

		// The fault only claims to delete a, so its survival shows what was resent.
		s.inject(first(1, anyRequest, failKey("InternalError")))
		must(t, b.Delete(t.Context(), keys))
		left := list(t, b, "")
		if _, ok := left["a"]; !ok || len(left) != 1 {
			t.Fatalf("%v are left, want the failed key alone deleted by the retry", left)
		}
	})
}

func TestUnfinishedReadsEveryPage(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		for i := range 5 {
			leaveUnfinished(t, b, fmt.Sprint("a/", i))
		}
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			query := r.URL.Query()
			query.Set("max-uploads", "2")
			r.URL.RawQuery = query.Encode()
			store.ServeHTTP(w, r)
		})
		wantUnfinished(t, b, "a/", 5)
	})
}

func TestUploadCutOffByARestartOfMinioIsFound(t *testing.T) {
	server := startMinio(t, "")
	eachService(t, func(t *testing.T, scheme string) {
		b := open(t, server.newBucket(t, scheme))
		b.partSize = smallestPart
		stop := sync.OnceFunc(server.stop)
		fatal := readerAt(func(p []byte, _ int64) (int, error) {
			stop()
			return len(p), nil
		})
		if err := b.Put(t.Context(), "a/x", io.NewSectionReader(fatal, 0, smallestPart+1), Bulk); err == nil {
			t.Fatal("the put succeeded without a store")
		}
		server.start(t)
		must(t, b.Abort(t.Context(), wantUnfinished(t, b, "a/", 1)[0]))
		wantUnfinished(t, b, "a/", 0)
		if keys := b.abandoned.all(); len(keys) != 0 {
			t.Fatalf("%v are still remembered", keys)
		}
	})
}
