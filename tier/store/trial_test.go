package store

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// tryBucket uses parts that are quick to send, and that only the fake store takes.
func tryBucket(ctx context.Context, b *Bucket) Report {
	b.partSize = 2 * smallBytes
	return b.try(ctx, b.partSize+1000, func(string) {})
}

// wantOutcomes checks that the named steps failed or were skipped with the given
// words, and that the others passed.
func wantOutcomes(t *testing.T, report Report, want map[string]string) {
	t.Helper()
	for _, step := range report.Steps {
		got := step.Skipped
		if step.Err != nil {
			got = step.Err.Error()
		}
		if phrase := want[step.Name]; !strings.Contains(got, phrase) || phrase == "" && got != "" {
			t.Errorf("%s: got %q, want %q", step.Name, got, phrase)
		}
		if measured := step.Latency > 0 || step.BytesPerSecond > 0; measured != (got == "") {
			t.Errorf("%s: got the figures of %+v", step.Name, step)
		}
	}
}

// wantLines checks that each line holds the phrase in its place.
func wantLines(t *testing.T, lines []string, phrases ...string) {
	t.Helper()
	if !slices.EqualFunc(lines, phrases, strings.Contains) {
		t.Errorf("got %q, want %q", lines, phrases)
	}
}

func wantEmpty(t *testing.T, b *Bucket) {
	t.Helper()
	if left := list(t, b, ""); len(left) > 0 {
		t.Errorf("the trial left %v", left)
	}
	wantUnfinished(t, b, "", 0)
}

func passesATrial(t *testing.T, b *Bucket) {
	put(t, b, "a/x", noise(10))
	leaveUnfinished(t, b, "a/y")
	report, err := Try(t.Context(), b.cfg, smallestPart+1000, func(string) {})
	must(t, err)
	wantOutcomes(t, report, nil)
	wantLines(t, report.Warnings)
	if left := list(t, b, ""); len(left) != 1 || left["a/x"] != 10 {
		t.Errorf("after the trial the bucket holds %v", left)
	}
	if upload := wantUnfinished(t, b, "", 1)[0]; upload.Key != "a/y" {
		t.Errorf("after the trial the bucket holds the upload %v", upload)
	}
}

func TestATrialCreatesNoDirectoryAndNoBucket(t *testing.T) {
	parent := t.TempDir()
	cfg := Config{URL: "file://" + filepath.Join(parent, "data", "_bucket")}
	report := tryBucket(t.Context(), open(t, cfg))
	wantOutcomes(t, report, nil)
	wantLines(t, report.Notes, "does not exist yet")

	cfg.MinFreeBytes = 1 << 62
	wantOutcomes(t, tryBucket(t.Context(), open(t, cfg)), map[string]string{"large put": "log.dirs.min.free.bytes"})
	if left, err := os.ReadDir(parent); err != nil || len(left) > 0 {
		t.Errorf("the trials left %v (%v)", left, err)
	}

	cfg = serviceConfig("s3", serve(t, newFakeStore(t)))
	cfg.URL, cfg.CreateBucket = "s3://missing", true
	wantError(t, tryBucket(t.Context(), open(t, cfg)).Steps[0].Err, "a check creates none")
	cfg.CreateBucket = false
	wantComplaint(t, cfg, "has no bucket")
}

func hasQuery(name string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.URL.Query().Has(name) }
}

func answer(body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { fmt.Fprint(w, body) }
}

func TestATrialFindsOutAStoreThatMisbehaves(t *testing.T) {
	readsLarge := func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, largeName)
	}
	listsUploads := func(r *http.Request) bool { return r.Method == http.MethodGet && r.URL.Query().Has("uploads") }
	for name, c := range map[string]struct {
		fault    fault
		outcomes map[string]string
		warnings []string
	}{
		"changes a byte": {fault: first(1, readsLarge, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			body := relay(w, r, store)
			body[len(body)-1]++
			flush(w, body)
		}), outcomes: map[string]string{"ranged get": "not those that were stored"}},
		"ignores Range": {fault: first(always, readsLarge, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Del("Range")
			store.ServeHTTP(w, r)
		}), warnings: []string{"ignores Range"}},
		"lists late": {
			fault:    first(2, hasQuery("list-type"), answer("<ListBucketResult/>")),
			outcomes: map[string]string{"list": "is not listed"},
		},
		"deletes nothing": {
			fault:    first(always, hasQuery("delete"), answer("<DeleteResult/>")),
			outcomes: map[string]string{"delete": "can still be read"},
		},
		"hides uploads": {fault: first(always, listsUploads, answer("<ListMultipartUploadsResult/>")), warnings: []string{"does not list an unfinished upload"}},
		"lacks a call": {
			fault:    first(1, listsUploads, refuse(http.StatusNotImplemented, "NotImplemented")),
			outcomes: map[string]string{"list uploads": "lacks a call"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, s := openFake(t, "s3")
			s.inject(c.fault)
			report := tryBucket(t.Context(), b)
			wantOutcomes(t, report, c.outcomes)
			wantLines(t, report.Warnings, c.warnings...)
		})
	}
}

func TestATrialRemovesOnlyItsOwnThoughTheStoreListsMore(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		leaveUnfinished(t, b, "a/y")
		const entry = "<Version><Key>%s</Key><VersionId>1</VersionId></Version>"
		var purged atomic.Int64
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			switch query := r.URL.Query(); {
			case query.Has("versioning"):
				fmt.Fprint(w, "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
			case query.Has("versions"):
				fmt.Fprintf(w, "<ListVersionsResult>"+entry+entry+"</ListVersionsResult>", b.loc.prefix+"a/x", query.Get("prefix")+largeName)
			case query.Has("versionId"):
				if purged.Add(1); !strings.HasSuffix(r.URL.Path, largeName) {
					t.Errorf("the trial deleted a version of %s", r.URL.Path)
				}
				w.WriteHeader(http.StatusNoContent)
			case query.Has("uploads") && r.Method == http.MethodGet:
				r.URL.RawQuery = "uploads"
				fallthrough
			default:
				store.ServeHTTP(w, r)
			}
		})
		wantOutcomes(t, tryBucket(t.Context(), b), nil)
		if s.heal(); purged.Load() != 1 {
			t.Errorf("the trial deleted %d versions, want its own one", purged.Load())
		}
		wantUnfinished(t, b, "a/", 1)
	})
}

func TestATrialCleansUpWhicheverRequestIsInterrupted(t *testing.T) {
	for nth, more := int64(1), true; more; nth++ {
		synctest.Test(t, func(t *testing.T) {
			b, s := openPiped(t, "minio")
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			// The store acts on the request, and its answer never comes.
			var writes atomic.Int64
			isNth := func(r *http.Request) bool { return r.Method != http.MethodGet && writes.Add(1) == nth }
			s.inject(first(1, isNth, func(_ http.ResponseWriter, r *http.Request, store http.Handler) {
				store.ServeHTTP(httptest.NewRecorder(), r)
				interrupt()
				<-r.Context().Done()
			}))
			report := tryBucket(ctx, b)
			if more = ctx.Err() != nil; more {
				wantLines(t, []string{report.Steps[len(report.Steps)-1].Skipped}, "interrupted")
			} else if nth < samples {
				t.Errorf("a trial made only %d writes", nth)
			}
			s.heal()
			wantLines(t, report.Warnings)
			wantEmpty(t, b)
		})
	}
}

func TestATrialWarnsOfAWriteThatMayOutlastIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s := openPiped(t, "s3")
		isPut := func(r *http.Request) bool { return r.Method == http.MethodPut }
		s.inject(first(1, isPut, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		report := tryBucket(t.Context(), b)
		wantLines(t, report.Warnings, "was cut off")
		must(t, report.Steps[1].Err)
	})
}

func TestATrialWarnsOfRulesThatCouldTouchItsPrefix(t *testing.T) {
	const expire = "<Expiration><Days>30</Days></Expiration>"
	var rules string
	for _, r := range [][3]string{
		{"all", "Enabled", "<Filter/>" + expire},
		{"above", "Enabled", "<Prefix>pre</Prefix><Expiration><Date>2031-01-02T00:00:00Z</Date></Expiration>"},
		{"below", "Enabled", "<Filter><And><Prefix>pre/fix/x</Prefix><ObjectSizeGreaterThan>1</ObjectSizeGreaterThan></And></Filter>" +
			"<Transition><Days>0</Days><StorageClass>GLACIER</StorageClass></Transition>"},
		{"beside", "Enabled", "<Filter><Prefix>pre/fixed</Prefix></Filter>" + expire},
		{"off", "Disabled", "<Filter/>" + expire},
		{"tagged", "Enabled", "<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>" + expire},
		{"tidy", "Enabled", "<Filter/><AbortIncompleteMultipartUpload><DaysAfterInitiation>1</DaysAfterInitiation></AbortIncompleteMultipartUpload>" +
			"<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration>"},
	} {
		rules += fmt.Sprintf("<Rule><ID>%s</ID><Status>%s</Status>%s</Rule>", r[0], r[1], r[2])
	}
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		s.inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.URL.Query().Has("lifecycle") {
				fmt.Fprint(w, "<LifecycleConfiguration>"+rules+"</LifecycleConfiguration>")
			} else {
				fmt.Fprint(w, "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
			}
		})
		d, err := b.driver()
		must(t, err)
		trial := &trial{Bucket: b, service: d.(service)}
		trial.readRules(t.Context())
		wantLines(t, trial.report.Notes)
		wantLines(t, trial.report.Warnings, `"all" deletes objects under "" after 30 days`, `"above" deletes objects under "pre" from 2031-01-02 on`,
			`"below" moves objects under "pre/fix/x" to GLACIER`, "until the bucket's lifecycle rule expires it")
	})
}
