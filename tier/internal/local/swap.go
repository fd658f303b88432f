package local

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const swapSuffix = ".swap"

// swap puts a compacted segment in the place of those that cover [base, end). It is
// decided once the draft's log file has the swap's name: recovery discards a draft
// before that, and completes the swap after.
type swap struct{ base, end int64 }

func (s swap) name() string {
	return segment.FileName(s.base, ".") + segment.FileName(s.end, swapSuffix)
}

func parseSwap(name string) (s swap, ok bool) {
	first, rest, _ := strings.Cut(name, ".")
	s.base, _, _ = segment.ParseFileName(first + swapSuffix)
	s.end, _, _ = segment.ParseFileName(rest)
	return s, name == s.name()
}

// install has the log serve a finished draft, and then swaps the files. It reports
// false if the segments that the draft stands for have begun to leave the log. If
// it reports true the draft is the log's, even with an error.
func (l *Log) install(d *segment.Draft) (taken bool, err error) {
	err = l.withDisk(func() error {
		l.mu.Lock()
		from, to := l.find(d.Base), l.find(d.End)
		if taken = l.segments[from].Base == d.Base && l.segments[to].Base == d.End; !taken {
			l.mu.Unlock()
			return nil
		}
		replaced := slices.Clone(l.segments[from:to])
		d.Gaps, d.Written = l.compaction.Gaps, replaced[len(replaced)-1].Written
		l.segments = slices.Replace(l.segments, from, to, d.Segment)
		// An earlier pass has removed the records of these aborts. This one may have
		// removed their markers, without which an abort would never end for a consumer.
		spent := min(d.End, max(d.Base, l.compaction.Clean))
		if len(l.aborts.From(d.Base).Before(spent)) > 0 {
			l.aborts = slices.Concat(l.aborts.Before(d.Base), l.aborts.From(spent))
		}
		l.mu.Unlock()

		// Spans that are out keep their files. No reader may open one by a name
		// that is about to be the draft's.
		for _, s := range replaced {
			s.Close()
		}
		l.swapping = d
		return l.finishSwap()
	})
	return taken, err
}

// finishSwap brings the directory into line with the log, if a swap is under way.
// Nothing else may remove or cut a segment's files until it has. It needs the disk lock.
func (l *Log) finishSwap() error {
	d := l.swapping
	if d == nil {
		return nil
	}
	s := swap{d.Base, d.End}
	err := renameIfThere(l.pool.FS, d.Path()+vfs.TempSuffix, filepath.Join(l.dir, s.name()))
	if err == nil {
		err = s.complete(l.pool.FS, l.dir, true)
	}
	if err != nil {
		return fmt.Errorf("replace segments with their compacted one: %w", err)
	}
	d.Release()
	l.swapping = nil
	return l.reindexAborts([]segment.Segment{*d.Segment})
}

// complete does the rest of a swap that is decided, and can be repeated. Unless the
// draft's indexes are trusted, it leaves the segment without any. It never leaves
// a .txnindex file.
func (s swap) complete(fsys vfs.FS, dir string, trusted bool) error {
	path := func(suffix string) string { return filepath.Join(dir, segment.FileName(s.base, suffix)) }
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	entries, err := fsys.ReadDir(dir)
	for _, e := range entries {
		if offset, _, ours := segment.ParseFileName(e.Name()); ours && s.base < offset && offset < s.end {
			err = errors.Join(err, fsys.RemoveAll(filepath.Join(dir, e.Name())))
		}
	}
	err = errors.Join(err, fsys.RemoveAll(path(segment.AbortIndexSuffix)))
	for _, index := range []string{path(segment.IndexSuffix), path(segment.TimeIndexSuffix)} {
		if trusted {
			err = errors.Join(err, renameIfThere(fsys, index+vfs.TempSuffix, index))
		} else {
			err = errors.Join(err, fsys.RemoveAll(index))
		}
	}
	if err = errors.Join(err, fsys.SyncDir(dir)); err != nil {
		return err
	}
	if err := renameIfThere(fsys, filepath.Join(dir, s.name()), path(segment.LogSuffix)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// renameIfThere takes a missing file for one that an earlier try has renamed.
func renameIfThere(fsys vfs.FS, from, to string) error {
	if err := fsys.Rename(from, to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// resumeSwap completes the swap that a crash cut short, if there is one among the
// files found, and returns what the directory then holds.
func resumeSwap(fsys vfs.FS, dir string, found listing) (listing, error) {
	for name := range found.files {
		if s, ok := parseSwap(name); ok {
			if err := s.complete(fsys, dir, false); err != nil {
				return listing{}, err
			}
			return list(fsys, dir)
		}
	}
	return found, nil
}
