package local

import (
	"path/filepath"
	"slices"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// ActiveBase returns where the last segment of a directory begins, without
// opening it.
func ActiveBase(fsys vfs.FS, dir string) (int64, error) {
	found, err := list(fsys, dir)
	if err != nil || len(found.bases) == 0 {
		return 0, err
	}
	return found.bases[len(found.bases)-1], nil
}

// DropDamaged removes the segment that kept a directory from opening, and those
// before it. It does so only if that segment is closed and ends at or below
// covered, and reports whether it did.
func DropDamaged(pool *segment.Pool, dir string, damage *segment.CorruptError, covered int64) (bool, error) {
	found, err := list(pool.FS, dir)
	if err != nil {
		return false, err
	}
	base, _, named := segment.ParseFileName(filepath.Base(damage.Name))
	at, present := slices.BinarySearch(found.bases, base)
	if !named || !present || at == len(found.bases)-1 || found.bases[at+1] > covered {
		return false, nil
	}
	for _, base := range found.bases[:at+1] {
		// One at a time and durably, or a power cut could leave a hole.
		if err := segment.New(pool, dir, base).Remove(); err != nil {
			return false, err
		}
		if err := pool.FS.SyncDir(dir); err != nil {
			return false, err
		}
	}
	return true, nil
}
