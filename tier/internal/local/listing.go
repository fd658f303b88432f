package local

import (
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// listing is the files of a partition directory.
type listing struct {
	bases []int64 // of the .log files, rising
	files map[string]fs.FileInfo
}

func list(fsys vfs.FS, dir string) (listing, error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return listing{}, err
	}
	found := listing{files: make(map[string]fs.FileInfo, len(entries))}
	for _, e := range entries {
		if found.files[e.Name()], err = e.Info(); err != nil {
			return listing{}, err
		}
		if base, suffix, ok := segment.ParseFileName(e.Name()); ok && suffix == segment.LogSuffix {
			found.bases = append(found.bases, base)
		}
	}
	slices.Sort(found.bases)
	return found, nil
}

// names returns the files' names, those of lower offsets first.
func (f listing) names() []string { return slices.Sorted(maps.Keys(f.files)) }

// size returns -1 for a file that is missing.
func (f listing) size(base int64, suffix string) int64 {
	if info, ok := f.files[segment.FileName(base, suffix)]; ok {
		return info.Size()
	}
	return -1
}

// whole returns the mark at the end of a closed segment's files.
func (f listing) whole(base, end int64) segment.Mark {
	return segment.Mark{
		Base: base, End: end, Bytes: f.size(base, segment.LogSuffix),
		IndexBytes: f.size(base, segment.IndexSuffix), TimeIndexBytes: f.size(base, segment.TimeIndexSuffix),
	}
}

// unused reports whether the directory holds only what Create writes before
// the topic id.
func (f listing) unused() bool {
	for name, info := range f.files {
		_, suffix, ours := segment.ParseFileName(name)
		if ours && (suffix == snapshotSuffix || info.Size() == 0) || name == checkpointFile || strings.HasSuffix(name, vfs.TempSuffix) {
			continue
		}
		return false
	}
	return true
}

// leftovers returns the names of the files that a crash left, once the log is
// known to begin at start and to be synced up to mark, with the aborts in sums.
func (f listing) leftovers(start int64, mark segment.Mark, sums abortSums) (names []string) {
	for name := range f.files {
		offset, suffix, ours := segment.ParseFileName(name)
		_, atBoundary := slices.BinarySearch(f.bases, offset)
		_, summed := sums[offset]
		switch {
		case strings.HasSuffix(name, vfs.TempSuffix):
		case !ours || suffix == segment.LogSuffix:
			continue
		case suffix == snapshotSuffix && (offset > mark.End || offset != mark.End && !atBoundary):
		case suffix == segment.AbortIndexSuffix && !summed:
		case offset < start || suffix != snapshotSuffix && offset > mark.Base:
		default:
			continue
		}
		names = append(names, name)
	}
	return names
}
