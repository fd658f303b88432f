package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/cache"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
)

// Log is one partition in both tiers. It is safe for concurrent use, and has no
// goroutine, timer or open file while it is idle.
type Log struct {
	engine  *Engine
	id      ID
	logger  *slog.Logger
	home    *logDir
	objects string // the start of its keys in the bucket
	cold    *cache.Reader
	reserve func(bytes int64) error

	ctx    context.Context // ends when the log closes or the Engine fails
	cancel context.CancelFunc

	// Each waits for its own tier, so that neither holds up the other.
	diskTask, coldTask task
	// checkTask runs only while there is a flaw, and woundTask while there is a wound.
	checkTask, woundTask task

	// mergeTask runs only on a leader with an upload interval.
	mergeTask task

	straggler straggler

	// mu is held across an append, and never across an fsync or a store call.
	mu      sync.Mutex
	cfg     LogConfig
	state   State
	term    context.Context // ends with state's epoch or role
	endTerm context.CancelFunc

	hot     *local.Log // nil exactly while offline is set
	offline error
	repair  repair
	// While flaw is set, all that consumers get from the disk is verified.
	flaw *flaw
	// wounds is what is known or suspected to be damaged in the bucket.
	wounds []wound

	// Invariant while online: state.Start <= stable <= committed <= end, and synced <= end.
	synced    int64 // exclusive; the segments below it are closed and durable
	stable    int64 // exclusive; every transaction that begins below it has a committed marker
	committed int64 // exclusive; the high watermark
	end       int64 // exclusive; the next append lands here
	flush     flushing
	// replicas belongs to the term. On a follower, End is the leader's high watermark,
	// and Compacted what it has called agreed.
	replicas Replicas
	// debt is what a leader has to do before its first append.
	debt debt
	// heeded is set once a follower has held its open transactions against what this
	// term's leader has purged.
	heeded bool

	// manifest is the last committed one read from the bucket, or nil. It holds
	// all that has been evicted, even while the pointer is ahead of it.
	manifest *manifest.Manifest
	// covered is the offset below which segments may be evicted.
	covered int64
	// spared is the pointer's sequence when Tiering last ceased to be Discard. The
	// leader may yet be clearing that manifest, so a follower does not evict by it.
	spared int64

	// Each is set while that work is under way, and an upload's until the outcome
	// of its commit is known.
	stopCompacting, stopUploading context.CancelFunc
	cleaner                       cleaner

	rewrites rewrites
	// awaitsStable is set while the cold task has no timer, as there is nothing stable to
	// upload. Draining asks it to upload what there is at once.
	awaitsStable, draining bool

	troubles [jobs]trouble
	failedAt int64 // the offset of the last read that the bucket failed
	watchers map[Watcher]struct{}
	tailers  map[Watcher]struct{} // the watchers that appends wake too
	observer Watcher
}

// Offsets are the bounds of a log.
type Offsets struct {
	Start int64
	// LocalStart is the first offset that can be read without the bucket.
	LocalStart int64
	// TieredEnd is exclusive. The bucket holds nothing if it is not above Start.
	TieredEnd int64
	// Stable is the last stable offset: the first that may yet be aborted.
	Stable        int64
	HighWatermark int64
	End           int64 // exclusive
	// EpochStart is where the records of the current epoch begin or, if there are
	// none, End.
	EpochStart int64
	// LastEpoch wrote End-1. It is -1 if that is not known.
	LastEpoch int32
}

// view is a Log's state at one moment, for use without its lock.
type view struct {
	State
	cfg            LogConfig
	term           context.Context
	hot            *local.Log
	offline        error
	synced, stable int64
	committed, end int64
	covered        int64
	evictable      int64
	manifest       *manifest.Manifest
	agreed         int64
	uploading      bool
	flaw           *flaw
}

func (l *Log) view() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.viewLocked()
}

func (l *Log) viewLocked() view {
	return view{
		State: l.state, cfg: l.cfg, term: l.term, hot: l.hot, offline: l.offline,
		synced: l.synced, stable: l.stable, committed: l.committed, end: l.end, covered: l.covered, manifest: l.manifest,
		agreed: l.replicas.Compacted, uploading: l.stopUploading != nil, flaw: l.flaw, evictable: l.evictable(),
	}
}

func (v *view) offsets() Offsets {
	epochs := v.hot.Epochs().Before(v.end)
	_, epochStart := epochs.End(v.Epoch-1, v.end)
	return Offsets{
		Start: v.Start, LocalStart: max(v.Start, v.hot.Bounds().Start), TieredEnd: v.Pointer.End,
		Stable: v.stable, HighWatermark: v.committed, End: v.end, EpochStart: epochStart, LastEpoch: epochs.Last(),
	}
}

// Offsets returns the log's bounds.
func (l *Log) Offsets() (Offsets, error) {
	v := l.view()
	if v.hot == nil {
		return Offsets{}, unavailable(v.offline)
	}
	return v.offsets(), nil
}

var errLogClosed = fmt.Errorf("the partition is closed: %w", kerr.NotLeaderForPartition)

// unavailable turns the reason that a log is offline into an error to retry.
func unavailable(reason error) error {
	if reason == errLogClosed { //nolint:errorlint // It is stored as it is.
		return reason
	}
	return fmt.Errorf("%s: %w", reason.Error(), kerr.KafkaStorageError)
}

// Update tells the log what the cluster has agreed. The log start and the
// pointer never go back: the log learns of its own commits first.
//
// A log that the new state leaves behind the bucket or the log start, or at odds
// with the bucket, goes offline until it has begun again from there.
func (l *Log) Update(state State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state.Epoch != l.state.Epoch || state.Leader != l.state.Leader {
		l.state.Epoch, l.state.Leader = state.Epoch, state.Leader
		l.endTerm()
		l.term, l.endTerm = context.WithCancel(l.ctx)
		l.replicas, l.debt, l.heeded = unheard, unreckoned, false
		l.keepApart()
		if state.Leader && (l.repair.hopeless || l.repair.keep) {
			l.repair.wipe = false // What is left of it may now be the only copy.
		}
		l.changed()
	}
	l.movePointer(state.Pointer)
	l.raiseStart(state.Start)
	l.review()
}

func (l *Log) movePointer(p Pointer) {
	if p.Sequence > l.state.Pointer.Sequence {
		l.state.Pointer, l.covered = p, min(l.covered, p.End)
		l.coldTask.kick()
	}
}

// Configure changes the log's settings.
func (l *Log) Configure(cfg LogConfig) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cfg == l.cfg {
		return
	}
	if l.cfg.Tiering == Discard && cfg.Tiering != Discard {
		l.covered, l.spared = 0, l.state.Pointer.Sequence
	}
	l.cfg = cfg
	l.keepApart()
	if l.hot != nil {
		l.hot.SetLimits(cfg.limits())
		l.flush.cancelTimer()
		l.scheduleFlush()
	}
	l.changed()
}

func (c LogConfig) limits() local.Limits {
	return local.Limits{
		SegmentBytes: c.SegmentBytes, SegmentAge: c.SegmentAge, SegmentJitter: c.SegmentJitter,
		IndexBytes: c.IndexBytes, IndexInterval: c.IndexInterval,
	}
}

// changed has everything that depends on the log look at it again.
func (l *Log) changed() {
	l.wakeWatchers()
	l.coldTask.kick()
	if l.observer != nil {
		l.observer.Wake()
	}
}

// close ends the log's work. Unless it syncs, it writes nothing more.
func (l *Log) close(sync bool) error {
	l.cancel()
	l.coldTask.stop()
	l.diskTask.stop()
	l.checkTask.stop()
	l.woundTask.stop()
	l.mergeTask.stop()
	l.cold.Close()

	l.mu.Lock()
	hot, committed := cmp.Or(l.hot, l.repair.stale), l.committed
	l.hot, l.offline, l.repair = nil, errLogClosed, repair{}
	l.flush.cancelTimer()
	l.wakeWatchers()
	l.mu.Unlock()

	switch {
	case hot == nil:
	case sync:
		hot.SetCommitted(committed)
		// The records' own failure must not pass for a checkpoint's.
		if err := errors.Join(hot.Flush(), l.engine.unlessFull(hot.Close())); err != nil {
			return fmt.Errorf("close partition %s: %w", l.id, err)
		}
	default:
		hot.Abandon()
	}
	return nil
}
