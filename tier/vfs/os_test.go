package vfs_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/vfs"
)

func TestUsageDescribesTheDiskOfAPath(t *testing.T) {
	var fsys vfs.OS
	dir := t.TempDir()
	inner, innerErr := fsys.Usage(dir)
	outer, outerErr := fsys.Usage(filepath.Dir(dir))
	if err := errors.Join(innerErr, outerErr); err != nil || inner.Device != outer.Device || inner.Free <= 0 || inner.Free > inner.Total {
		t.Fatalf("got %+v and, for its parent, %+v; error %v", inner, outer, err)
	}
	if _, err := fsys.Usage(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("an absent path gives %v", err)
	}
}

func TestAFailedReplaceLeavesJustTheOldFile(t *testing.T) {
	for _, kind := range []memfs.Kind{memfs.Create, memfs.Write, memfs.Sync, memfs.Rename} {
		disk := memfs.New()
		if err := vfs.Replace(disk, "f", []byte("old")); err != nil {
			t.Fatal(err)
		}
		disk.Intercept(func(op memfs.Op) error {
			if op.Kind == kind {
				return syscall.ENOSPC
			}
			return nil
		})
		err := vfs.Replace(disk, "f", []byte("new"))
		if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, vfs.ErrSync) != (kind == memfs.Sync) {
			t.Errorf("a failed %s gives %v", kind, err)
		}
		data, _ := disk.ReadFile("f")
		if entries, _ := disk.ReadDir("/"); string(data) != "old" || len(entries) != 1 {
			t.Errorf("a failed %s leaves %q, and the files %v", kind, data, entries)
		}
	}
}
