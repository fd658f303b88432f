// Package tier stores logs across two tiers: recent segments on local disk, and
// closed ones in a bucket. Its callers ask for an offset, and never which tier
// holds it.
//
// An [Engine] holds what the logs share. Open it, [Engine.Join] it to a cluster,
// and open a [Log] for each partition. An error that a Kafka client should see
// wraps a *kerr.Error.
package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/internal/cache"
	"github.com/firn/firn/tier/internal/groupsync"
	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

var errClosed = errors.New("the storage engine is closed")

// Engine owns the log directories, the block cache, and the budgets of open
// files and uploads. It is safe for concurrent use once it has joined.
type Engine struct {
	cfg      Config
	logger   *slog.Logger
	dirs     []*logDir
	identity Identity
	pool     *segment.Pool

	// These are set by Join.
	catalog Catalog
	bucket  *remote.Bucket
	cache   *cache.Cache

	ctx        context.Context // ends with errClosed or a fatal fault
	stop       context.CancelCauseFunc
	background sync.WaitGroup

	producerExpiry atomic.Int64 // a time.Duration
	rounds         *time.Ticker
	uploadInterval atomic.Int64 // a time.Duration

	uploadLimit, coldReadLimit pace.Limiter
	scrubber                   *scrubber

	merges merges

	stamping sync.Mutex
	seen     atomic.Pointer[Revision]

	mu    sync.Mutex
	homes map[ID]*logDir // of every log that has a directory, open or not
	load  map[*logDir]int
	logs  map[ID]*Log
	// remnants holds those of every directory.
	remnants []*remnant
	// unwanted holds the logs that Remove failed to remove.
	unwanted map[ID]bool
	// retrying is held through another try at one of them. It is taken before mu.
	retrying sync.Mutex

	appendedBytes, appendedRecords, evictedSegments, uploadErrors atomic.Int64
	replicatedBytes, truncations, restarts                        atomic.Int64
	compactions, compactedBytes, compactionErrors                 atomic.Int64
	coldCompaction                                                coldTraffic
	scrubbedBytes, damageFound                                    atomic.Int64
}

// Open locks the log directories and reads whom they belong to. It creates the
// missing ones, and changes nothing in the others.
func Open(cfg Config) (*Engine, error) {
	if len(cfg.Dirs) == 0 {
		return nil, errors.New("there is no log dir")
	}
	if cfg.FS == nil {
		cfg.FS = groupsync.New()
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	e := &Engine{
		cfg: cfg, logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		// The other half is left for connections.
		pool:  &segment.Pool{FS: cfg.FS, Limit: int(min(files.Cur/2, 1<<16))},
		homes: map[ID]*logDir{}, load: map[*logDir]int{}, logs: map[ID]*Log{}, unwanted: map[ID]bool{},
	}
	e.merges.slots = make(chan struct{}, maxMerges)
	e.rounds = time.NewTicker(time.Second)
	e.SetProducerExpiry(cfg.ProducerExpiry)
	e.SetUploadInterval(cfg.UploadInterval)
	e.SetRates(cfg.UploadRate, cfg.ColdReadRate)
	e.scrubber = newScrubber()
	e.SetBucketScrub(cfg.BucketScrubInterval, cfg.BucketScrubRate)
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	if err := e.openDirs(); err != nil {
		return nil, errors.Join(err, e.Unlock())
	}
	return e, nil
}

func (e *Engine) openDirs() (err error) {
	for _, path := range e.cfg.Dirs {
		d, err := openDir(e.cfg.FS, path)
		if err != nil {
			return err
		}
		e.dirs = append(e.dirs, d)
	}
	if e.identity, err = identify(e.dirs, e.cfg.NodeID); err != nil {
		return err
	}
	for _, d := range e.dirs {
		for _, id := range d.found {
			if other := e.homes[id]; other != nil {
				return fmt.Errorf("both %s and %s hold partition %s, as happens when a broker has run without one of them: "+
					"compare their segments, and move the one to give up out of log.dirs", other.path, d.path, id)
			}
			e.homes[id] = d
		}
		e.load[d], d.found = len(d.found), nil
		e.remnants, d.remnants = append(e.remnants, d.remnants...), nil
	}
	return nil
}

// Identity returns what Open found.
func (e *Engine) Identity() Identity { return e.identity }

// Done is closed by Close, or by a fault after which the broker must stop.
func (e *Engine) Done() <-chan struct{} { return e.ctx.Done() }

// Err returns the fault that closed Done, if one did.
func (e *Engine) Err() error {
	if err := context.Cause(e.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// failOn stops the Engine if going on after err could lose records.
func (e *Engine) failOn(err error) (fatal bool) {
	switch {
	case errors.Is(err, vfs.ErrSync):
		e.stop(fmt.Errorf("%w. What the disk holds is unknown, so the broker stops: check the disk, then start it again", err))
	case errors.Is(err, remote.ErrRolledBack):
		e.stop(fmt.Errorf("%w. The broker stops and has deleted nothing: bring back etcd's latest data, then start it again. "+
			"If that is lost, run 'firn restore --keep-disks ID,...' on an empty etcd or prefix", err))
	default:
		return false
	}
	return true
}

// Close syncs and closes the logs. If that worked, the next Open reports
// start, which names this process, as clean; 0 claims nothing.
func (e *Engine) Close(start int64) error {
	e.stop(errClosed)
	failed := e.Err() != nil
	err := e.closeLogs(!failed)
	e.background.Wait()
	if e.cache != nil {
		e.cache.Close()
	}
	if errors.Is(e.Err(), remote.ErrRolledBack) && e.catalog != nil {
		// The restored etcd's revisions may have passed those of the true one,
		// which would then be refused in its turn.
		e.seen.Store(&e.identity.Seen)
		e.restamp()
	}
	if err != nil || failed || start == 0 {
		return err
	}
	e.restamp()
	for _, d := range e.dirs {
		err = errors.Join(err, writeClean(d.fs, d.path, start))
	}
	return e.unlessFull(err)
}

// unlessFull forgives a full disk for what only spares the next start some work.
func (e *Engine) unlessFull(err error) error {
	if errors.Is(err, unix.ENOSPC) && !errors.Is(err, vfs.ErrSync) {
		e.logger.Warn("the disk is too full to record a clean stop; the next start recovers as after a crash", "error", err)
		return nil
	}
	return err
}

// Unlock gives up the directories. It is the last call, and apart from Close so
// that the locks can cover whatever else the caller keeps there.
func (e *Engine) Unlock() (err error) {
	for _, d := range e.dirs {
		err = errors.Join(err, d.lock.Close())
	}
	return err
}
