package tier

import (
	"errors"
	"fmt"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
)

// maxCatchUp is how far behind the tiered end a running follower may be and still
// copy from its leader. Without it, small segments that are uploaded quickly would
// have it restart for ever.
const maxCatchUp = 32 << 20

// The ways in which a directory can be at odds with the cluster's state.
var (
	errBehind  = errors.New("the partition's files are behind the bucket, and it is being restored from there")
	errExpired = errors.New("the partition's files end below the log start")
	errGap     = errors.New("segments are missing")
)

// outline is what a directory holds.
type outline struct {
	start, end int64
	epochs     epoch.History
}

func outlineOf(hot *local.Log) outline {
	bounds := hot.Bounds()
	return outline{bounds.Start, bounds.End, hot.Epochs()}
}

// holds reports whether o has the records below end that lastEpoch finished. It
// holds nothing against a log for an epoch that it has forgotten.
func (o outline) holds(end int64, lastEpoch int32) bool {
	own := o.epochs.At(end - 1)
	return o.end >= end && (own == epoch.None || own == lastEpoch)
}

// judge returns nil if a directory can be served under the log's state.
func (l *Log) judge(o outline) error {
	start, pointer := l.state.Start, l.state.Pointer
	useless := l.repair.wipe || o.end < start
	mustReach := l.state.Leader || l.repair.strict || o.end >= pointer.End
	switch floor := max(start, pointer.End); {
	case useless && pointer.Manifest != "" && start <= pointer.End:
		return errBehind
	case useless:
		return errExpired
	case o.start > floor:
		return fmt.Errorf("%w: offsets %d to %d are neither in %s nor known to be in the bucket. Put their files back, "+
			"or give them up by deleting the records before offset %d", errGap, floor, o.start-1, l.home.pathOf(l.id), o.start)
	case start < pointer.End && mustReach && !o.holds(pointer.End, pointer.LastEpoch):
		return errBehind
	}
	return nil
}

// review holds an online log against its state, whenever either may have moved
// away from the other.
func (l *Log) review() {
	if l.hot == nil {
		return
	}
	if l.judge(outlineOf(l.hot)) != nil {
		l.takeOffline()
		return
	}
	// No leader deletes or uploads what is not committed.
	l.commit(l.state.Start)
	if tiered := l.state.Pointer.End; tiered <= l.end {
		l.commit(tiered)
	}
	l.stabilize()
	l.reckon()
	if l.state.Start > l.flush.start {
		l.diskTask.kick()
	}
}

// cornered reports whether a full disk would keep a follower behind for ever: it evicts
// nothing until it has copied up to the tiered end. One that has nothing to free is left
// alone, and one with records that the bucket has lost waits until they are salvaged.
func (l *Log) cornered() bool {
	return l.hot.Bounds().Start < l.end && l.end < l.state.Pointer.End && l.unheld(l.end) == l.end && l.engine.full(l.home)
}

// farBehind reports whether m holds more than maxCatchUp after offset, or what no
// replica may copy.
func farBehind(m *manifest.Manifest, offset int64) bool {
	var bytes float64
	for _, e := range m.Entries[m.Entries.Find(offset):] {
		bytes += float64(e.Bytes) * float64(e.End-max(e.Base, offset)) / float64(e.End-e.Base)
	}
	return bytes > maxCatchUp || offset < m.Compaction.Gaps
}
