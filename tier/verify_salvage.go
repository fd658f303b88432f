package tier

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/internal/manifest"
)

// hopeless reports whether w keeps segments on disk for a repair that this broker cannot
// make, however well the store works.
func (w wound) hopeless() bool {
	err := w.unmended
	return w.found != nil && w.holds() &&
		(errors.Is(err, errUnfit) || errors.Is(err, errNotLeader) || errors.Is(err, unix.ENOSPC) || spoiled(err))
}

// salvage keeps one lost object from stopping produce to every log on a disk. When that
// is nearly full, it takes the segments with the object's records out of the log, so that
// later ones can be evicted. They may be the last copy, so their files are kept.
func (l *Log) salvage(w *wound) (done bool) {
	// Eviction begins at twice the reserve, so a disk that is below this has nothing else to give.
	usage, err := l.home.fs.Usage(l.home.path)
	if reserve := l.engine.cfg.MinFreeBytes; err != nil || usage.Free-reserve >= reserve/2 && !l.engine.refuses(l.home, usage.Free) {
		return false
	}
	dir := filepath.Join(l.home.path, fmt.Sprintf("%.200s-%d.%s.salvaged", l.id.Topic, l.id.Partition, manifest.Nonce()))
	if !l.dropSalvaged(w, dir) {
		return false
	}
	l.logger.Error("the disk is nearly full, so this broker's copy of an object that the bucket has lost is no longer served; "+
		"its files are kept until you remove them", "object", w.found.Key, "dir", dir)
	// Until the files have moved, a restart brings them back into the log, and needs the wound too.
	return l.Reclaim() == nil
}

// dropSalvaged does nothing if an earlier wound is in the way, or no eviction would follow.
func (l *Log) dropSalvaged(w *wound, dir string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	covered := l.covered
	if l.end < l.state.Pointer.End {
		covered = l.state.Pointer.End // It evicts nothing, but all of it goes as it begins again.
	}
	if l.hot == nil || l.cfg.Tiering == Discard || min(l.unheld(covered), l.end-1) < w.offset {
		return false
	}
	e := w.found.Entry
	last, onDisk := l.hot.Segment(min(e.End, l.end) - 1)
	if !onDisk || last.Base >= e.End || last.End >= covered || l.roll(last.Base) != nil {
		return false
	}
	l.hot.Salvage(e.Base, last.End, dir)
	l.diskTask.kick()
	return true
}
