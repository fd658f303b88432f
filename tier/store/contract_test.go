package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"
)

func TestContract(t *testing.T) {
	// A real page of objects takes seconds to sync to a disk.
	diskPage := 20
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		diskPage = pageSize
	}
	t.Run("file", func(t *testing.T) {
		runContract(t, diskPage, func(t *testing.T) Config { return Config{URL: "file://" + t.TempDir() + "/pre/fix"} })
	})
	t.Run("gofakes3", func(t *testing.T) {
		eachService(t, func(t *testing.T, scheme string) {
			runContract(t, pageSize, func(t *testing.T) Config { return serviceConfig(scheme, serve(t, newFakeStore(t))) })
		})
	})
	t.Run("MinIO", func(t *testing.T) {
		server := startMinio(t, "")
		eachService(t, func(t *testing.T, scheme string) {
			runContract(t, diskPage, func(t *testing.T) Config { return server.newBucket(t, scheme) })
		})
	})
	t.Run("SeaweedFS", func(t *testing.T) {
		addr := startSeaweedFS(t)
		eachService(t, func(t *testing.T, scheme string) {
			runContract(t, diskPage, func(t *testing.T) Config { return newBucket(t, scheme, "http://"+addr, "", "") })
		})
	})
}

func runContract(t *testing.T, page int, emptyBucket func(*testing.T) Config) {
	for _, clause := range []struct {
		name string
		test func(*testing.T, *Bucket)
	}{
		{"starts empty", startsEmpty},
		{"reads ranges exactly", readsRangesExactly},
		{"keeps odd keys", keepsOddKeys},
		{"refuses bad keys", refusesBadKeys},
		{"stays inside its prefix", staysInsideItsPrefix},
		{"lists and deletes past a page", listsAndDeletesPastAPage},
		{"lists by stem a page at a time", listsByStem},
		{"names its folders", namesItsFolders},
		{"stores large objects", storesLargeObjects},
		{"leaves nothing of a failed put", leavesNothingOfAFailedPut},
		{"lists and aborts unfinished uploads", listsAndAbortsUnfinishedUploads},
		{"obeys cancellation", obeysCancellation},
		{"passes a trial", passesATrial},
	} {
		t.Run(clause.name, func(t *testing.T) {
			b := open(t, emptyBucket(t))
			b.partSize, b.pageSize = smallestPart, page
			clause.test(t, b)
		})
	}
}

func startsEmpty(t *testing.T, b *Bucket) {
	must(t, b.Probe(t.Context()))
	if _, err := read(t, b, "a/b", 0, -1); !errors.Is(err, ErrNotFound) {
		t.Fatalf("got %v, want ErrNotFound", err)
	}
	wantCount(t, b, opGet, resultNotFound, 1)
	if objects := list(t, b, ""); len(objects) != 0 {
		t.Fatalf("a new bucket lists %v", objects)
	}
	must(t, b.Delete(t.Context(), []string{"a/b"}))
	must(t, b.Delete(t.Context(), nil))
	wantUnfinished(t, b, "a/", 0)
	if last := b.Stats().LastError; last != "" {
		t.Fatalf("the last error is %q, though nothing failed", last)
	}
}

func readsRangesExactly(t *testing.T, b *Bucket) {
	data := noise(1000)
	put(t, b, "a/object", data)
	put(t, b, "a/empty", nil)
	must(t, b.Probe(t.Context()))

	r, err := b.Get(t.Context(), "a/object", 100, 300)
	must(t, err)
	must(t, errors.Join(iotest.TestReader(r, data[100:400]), r.Close()))
	if stats := b.Stats(); stats.PutBytes != 1000 || stats.GetBytes != 300 {
		t.Fatalf("counted %d bytes put and %d got, want 1000 and 300", stats.PutBytes, stats.GetBytes)
	}
	wantCount(t, b, opGet, resultOK, 1)

	wantRange(t, b, "a/empty", 0, -1, nil)
	for _, offset := range []int64{0, 1, 999, 1000} {
		wantRange(t, b, "a/object", offset, -1, data[offset:])
		wantRange(t, b, "a/object", offset, 1000-offset, data[offset:])
		wantRange(t, b, "a/object", 0, offset, data[:offset])
	}
	for _, r := range [][2]int64{{0, 1001}, {999, 2}, {1000, 1}, {1001, -1}, {1001, 0}, {-1, 1}} {
		if _, err := read(t, b, "a/object", r[0], r[1]); err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("reading %d bytes at %d of 1000: got %v, want another error", r[1], r[0], err)
		}
	}
	for _, key := range []string{"a", "a/object/below"} {
		must(t, b.Delete(t.Context(), []string{key}))
		if _, err := read(t, b, key, 0, -1); !errors.Is(err, ErrNotFound) {
			t.Errorf("reading %s: got %v, want ErrNotFound", key, err)
		}
	}
	wantRange(t, b, "a/object", 0, -1, data)
}

func keepsOddKeys(t *testing.T, b *Bucket) {
	want := make(map[string]int64)
	for _, key := range []string{"t/.dot-A_b/0.log", "t/a b", "t/a+b=c&d", "t/100%", "t/é<>?#"} {
		put(t, b, key, []byte(key))
		wantRange(t, b, key, 0, -1, []byte(key))
		want[key] = int64(len(key))
	}
	if got := list(t, b, "t/"); !maps.Equal(got, want) {
		t.Fatalf("listed %v, want %v", got, want)
	}
	must(t, b.Delete(t.Context(), slices.Collect(maps.Keys(want))))
	if left := list(t, b, ""); len(left) != 0 {
		t.Fatalf("%v survived deletion", left)
	}
}

func refusesBadKeys(t *testing.T, b *Bucket) {
	for _, key := range []string{"", ".", "../x", "a/../../x", "/x", "a//b", "a/"} {
		_, getErr := b.Get(t.Context(), key, 0, -1)
		_, listErr := b.Unfinished(t.Context(), key+"/")
		for _, err := range []error{
			getErr, listErr, b.Put(t.Context(), key, section(nil), Vital),
			b.Delete(t.Context(), []string{key}), b.Abort(t.Context(), Upload{Key: key, ID: "1"}),
		} {
			wantError(t, err, "not a valid object key")
		}
	}
}

func staysInsideItsPrefix(t *testing.T, b *Bucket) {
	cfg := b.cfg
	cfg.URL += "ed" // a neighbour whose name begins alike
	neighbour := open(t, cfg)
	put(t, neighbour, "p/1/x", noise(7))
	leaveUnfinished(t, neighbour, "p/1/y")
	put(t, b, "p/1/deep/er", noise(1))
	put(t, b, "p/10/x", noise(2))

	if got, want := list(t, b, "p/1/"), map[string]int64{"p/1/deep/er": 1}; !maps.Equal(got, want) {
		t.Fatalf("listed %v, want %v", got, want)
	}
	if got := list(t, b, ""); len(got) != 2 {
		t.Fatalf("listed %v, want two objects", got)
	}
	wantUnfinished(t, b, "", 0)
	must(t, b.Delete(t.Context(), []string{"p/1/x"}))
	wantRange(t, neighbour, "p/1/x", 0, -1, noise(7))
}

func listsAndDeletesPastAPage(t *testing.T, b *Bucket) {
	keys := make([]string, b.pageSize+5)
	var puts errgroup.Group
	puts.SetLimit(16)
	for i := range keys {
		keys[i] = fmt.Sprint("many/", i)
		puts.Go(func() error { return b.Put(t.Context(), keys[i], section(nil), Vital) })
	}
	must(t, puts.Wait())
	if got := len(list(t, b, "many/")); got != len(keys) {
		t.Fatalf("listed %d objects of %d", got, len(keys))
	}
	must(t, b.Delete(t.Context(), keys[1:]))
	wantCount(t, b, opDelete, resultOK, 2)
	if got, want := list(t, b, "many/"), map[string]int64{keys[0]: 0}; !maps.Equal(got, want) {
		t.Fatalf("listed %v, want %v", got, want)
	}
}

func listsByStem(t *testing.T, b *Bucket) {
	b.pageSize = 2
	want := []string{"dir/m.1", "dir/m.2", "dir/m.3"}
	for _, key := range append([]string{"dir/a", "dir/m", "dir/z", "other/m.1"}, want...) {
		must(t, b.Put(t.Context(), key, section(nil), Vital))
	}
	var got []string
	for cursor, more := "", true; more; more = cursor != "" {
		page, next, err := b.ListPage(t.Context(), "dir/", "m.", cursor)
		must(t, err)
		for _, o := range page {
			got = append(got, o.Key)
		}
		cursor = next
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("listed %v, want %v", got, want)
	}
}

func namesItsFolders(t *testing.T, b *Bucket) {
	var want []string
	for _, key := range []string{"", "beside", "a/1", "a/deep/2", "b-2/1", "b/1"} {
		if key != "" {
			must(t, b.Put(t.Context(), key, section(nil), Vital))
		}
		if folder, _, nested := strings.Cut(key, "/"); nested {
			want = slices.Compact(slices.Sorted(slices.Values(append(want, folder))))
		}
		if got, err := b.Folders(t.Context()); err != nil || !slices.Equal(got, want) {
			t.Fatalf("the folders are %q, %v, want %q", got, err, want)
		}
	}
	b.pageSize = 2
	if got, err := b.Folders(t.Context()); !errors.Is(err, ErrCrowded) {
		t.Fatalf("more than a page of folders gives %q, %v", got, err)
	}
}

func storesLargeObjects(t *testing.T, b *Bucket) {
	data := noise(smallestPart + 1000)
	must(t, b.Put(t.Context(), "a/large", io.NewSectionReader(bytes.NewReader(data), 10, smallestPart+1), Bulk))
	wantRange(t, b, "a/large", 0, -1, data[10:smallestPart+11])
	wantUnfinished(t, b, "a/", 0)
}

func leavesNothingOfAFailedPut(t *testing.T, b *Bucket) {
	errDamaged := errors.New("damaged")
	for _, size := range []int64{100, 2 * cheapDigestBytes, smallestPart + 100} {
		damaged := readerAt(func(p []byte, offset int64) (int, error) {
			if offset+int64(len(p)) == size {
				return 0, errDamaged
			}
			return len(p), nil
		})
		if err := b.Put(t.Context(), "a/x", io.NewSectionReader(damaged, 0, size), Bulk); !errors.Is(err, errDamaged) {
			t.Fatalf("putting %d bytes: got %v, want the body's own error", size, err)
		}
	}
	wantCount(t, b, opPut, resultError, 3)
	short := io.NewSectionReader(bytes.NewReader(noise(5)), 0, 6)
	if err := b.Put(t.Context(), "a/x", short, Bulk); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("putting a short body: got %v, want an unexpected EOF", err)
	}
	if objects := list(t, b, ""); len(objects) != 0 {
		t.Fatalf("failed puts left %v", objects)
	}
	wantUnfinished(t, b, "a/", 0)
}

// leaveUnfinished leaves what a process does that is killed during a Put.
func leaveUnfinished(t *testing.T, b *Bucket, key string) {
	t.Helper()
	must(t, b.request(t.Context(), opPut, key, func(ctx context.Context, d driver) error {
		if s, ok := d.(service); ok {
			_, err := s.begin(ctx, b.loc.prefix+key)
			return err
		}
		name := filepath.Join(b.loc.bucket, tempName(Upload{Key: key, ID: "KILLED"}))
		return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, noise(9), 0o644))
	}))
}

func listsAndAbortsUnfinishedUploads(t *testing.T, b *Bucket) {
	killed := open(t, b.cfg)
	leaveUnfinished(t, killed, "p/1/x.log")
	leaveUnfinished(t, killed, "p/10/x.log")
	if objects := list(t, b, ""); len(objects) != 0 {
		t.Fatalf("unfinished uploads are listed as %v", objects)
	}
	wantUnfinished(t, b, "p/", 2)
	upload := wantUnfinished(t, b, "p/1/", 1)[0]
	if upload.Key != "p/1/x.log" {
		t.Fatalf("the upload has the key %q", upload.Key)
	}
	put(t, b, upload.Key, noise(3))
	for _, u := range []Upload{upload, upload, {Key: upload.Key}} {
		must(t, b.Abort(t.Context(), u))
	}
	wantUnfinished(t, b, "p/1/", 0)
	wantUnfinished(t, b, "p/", 1)
	wantRange(t, b, upload.Key, 0, -1, noise(3))
}

func obeysCancellation(t *testing.T, b *Bucket) {
	put(t, b, "a/x", noise(100))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := b.Get(ctx, "a/x", 0, -1)
	must(t, err)
	defer r.Close()
	cancelling := readerAt(func(p []byte, _ int64) (int, error) {
		cancel()
		return len(p), nil
	})
	errs := []error{b.Put(ctx, "a/y", io.NewSectionReader(cancelling, 0, 2*smallestPart), Bulk), b.Delete(ctx, []string{"a/x"})}
	_, err = io.ReadAll(r)
	errs = append(errs, err)
	for _, err := range b.List(ctx, "a/") {
		errs = append(errs, err)
	}
	if len(errs) != 4 || slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, context.Canceled) }) {
		t.Fatalf("put, delete, read and list returned %v, want each cancelled", errs)
	}
	wantUnfinished(t, b, "a/", 0)
	if last := b.Stats().LastError; last != "" {
		t.Fatalf("cancellation was recorded as the fault %q", last)
	}
}
