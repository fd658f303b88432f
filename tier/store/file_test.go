package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/vfs"
)

func openDir(t *testing.T, dir string) *Bucket { return open(t, Config{URL: "file://" + dir}) }

func wantEmptyDir(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 0 {
		t.Fatalf("%s holds %v, with the error %v; want it empty", dir, entries, err)
	}
}

func TestRootIsCreatedByTheFirstPut(t *testing.T) {
	dir := t.TempDir()
	b := openDir(t, dir+"/new/root")
	startsEmpty(t, b)
	wantEmptyDir(t, dir)
	put(t, b, "a/x", noise(3))
	_, err := os.Stat(dir + "/new/root/a/x")
	must(t, err)
}

func TestProbeRefusesARootThatCannotBeADirectory(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", nil, 0o755))
	must(t, os.Symlink(dir+"/gone", dir+"/link"))
	for _, root := range []string{dir + "/file", dir + "/file/below", dir + "/link"} {
		wantError(t, openDir(t, root).Probe(t.Context()), root, "remote.storage.url")
	}
	if _, err := read(t, openDir(t, dir+"/file"), "x", 0, -1); err == nil || errors.Is(err, ErrNotFound) {
		t.Fatalf("got %v, want another error", err)
	}
}

func TestObjectIsInvisibleUntilWhole(t *testing.T) {
	b := openDir(t, t.TempDir())
	inspecting := readerAt(func(p []byte, _ int64) (int, error) {
		if _, err := read(t, b, "a/x.log", 0, -1); !errors.Is(err, ErrNotFound) || len(list(t, b, "a/")) != 0 {
			t.Errorf("a partial object shows; reading it gave %v", err)
		}
		wantUnfinished(t, b, "a/", 1)
		return len(p), nil
	})
	must(t, b.Put(t.Context(), "a/x.log", io.NewSectionReader(inspecting, 0, 2*copyBytes), Bulk))
	wantUnfinished(t, b, "a/", 0)
	wantError(t, b.Put(t.Context(), "a/x.1"+tempSuffix, section(nil), Vital), "reserved")
}

func TestFullDiskRefusesOnlyBulkObjects(t *testing.T) {
	b := open(t, Config{URL: "file://" + t.TempDir(), MinFreeBytes: math.MaxInt64})
	err := b.Put(t.Context(), "a/segment", section(noise(10)), Bulk)
	wantError(t, err, "log.dirs.min.free.bytes")
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
	must(t, b.Put(t.Context(), "a/manifest", section(noise(10)), Vital))
	wantUnfinished(t, b, "a/", 0)
}

func TestPutsInFlightCountAgainstFreeSpace(t *testing.T) {
	dir := t.TempDir()
	usage, err := vfs.OS{}.Usage(dir)
	must(t, err)
	b, size := openDir(t, dir), usage.Free/3*2
	errAdmitted := errors.New("admitted")
	// A put fails at its first read, so nothing is written.
	try := func(meanwhile func()) error {
		return b.Put(t.Context(), "x", io.NewSectionReader(readerAt(func([]byte, int64) (int, error) {
			meanwhile()
			return 0, errAdmitted
		}), 0, size), Bulk)
	}
	var second error
	first := try(func() { second = try(func() {}) })
	third := try(func() {})
	if !errors.Is(first, errAdmitted) || !errors.Is(second, syscall.ENOSPC) || !errors.Is(third, errAdmitted) {
		t.Fatalf("want only the put that overlaps another refused, got:\n%v\n%v\n%v", first, second, third)
	}
}

func TestEmptiedDirectoriesGoWithoutHarmingPuts(t *testing.T) {
	dir := t.TempDir()
	var brokers errgroup.Group
	for i := range 4 {
		b, key := openDir(t, dir), fmt.Sprint("a/b/c/", i)
		brokers.Go(func() error {
			for range 100 {
				if err := b.Put(t.Context(), key, section(nil), Vital); err != nil {
					return err
				}
				_, readErr := read(t, b, key, 0, -1)
				_, walkErr := b.Unfinished(t.Context(), "a/")
				if err := errors.Join(readErr, walkErr, b.Delete(t.Context(), []string{key})); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, brokers.Wait())
	wantEmptyDir(t, dir)
}

func TestLinksAndUploadIDsDoNotLeadOutOfTheRoot(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	kept := filepath.Join(outside, "kept"+tempSuffix)
	must(t, os.WriteFile(kept, noise(5), 0o644))
	must(t, os.Symlink(outside, root+"/link"))
	b := openDir(t, root)

	_, getErr := read(t, b, "link/"+filepath.Base(kept), 0, -1)
	for _, err := range []error{
		getErr, b.Put(t.Context(), "link/new", section(nil), Vital), b.Delete(t.Context(), []string{"link/" + filepath.Base(kept)}),
	} {
		wantError(t, err, "escapes")
	}
	must(t, b.Abort(t.Context(), Upload{Key: "x", ID: "/../../" + filepath.Base(outside) + "/kept"}))
	if entries, err := fs.Glob(os.DirFS(outside), "*"); err != nil || len(entries) != 1 || entries[0] != filepath.Base(kept) {
		t.Fatalf("outside the root are %v, with the error %v", entries, err)
	}
}
