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

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/internal/cache"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// maxClosing bounds the logs that are synced at once when the Engine closes.
const maxClosing = 32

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

	mu    sync.Mutex
	homes map[ID]*logDir // of every log that has a directory, open or not
	load  map[*logDir]int
	logs  map[ID]*Log

	appendedBytes, appendedRecords, evictedSegments, uploadErrors atomic.Int64
}

// Open locks the log directories and reads whom they belong to. It creates the
// missing ones, and changes nothing in the others.
func Open(cfg Config) (*Engine, error) {
	if len(cfg.Dirs) == 0 {
		return nil, errors.New("there is no log dir")
	}
	if cfg.FS == nil {
		cfg.FS = vfs.OS{}
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	e := &Engine{
		cfg: cfg, logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		// The other half is left for connections.
		pool:  &segment.Pool{FS: cfg.FS, Limit: int(min(files.Cur/2, 1<<16))},
		homes: map[ID]*logDir{}, load: map[*logDir]int{}, logs: map[ID]*Log{},
	}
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
				return fmt.Errorf("both %s and %s hold partition %s: move the stale one away", other.path, d.path, id)
			}
			e.homes[id] = d
		}
		e.load[d], d.found = len(d.found), nil
	}
	return nil
}

// Identity returns what Open found.
func (e *Engine) Identity() Identity { return e.identity }

// Join marks the directories as in use by a cluster, and starts to check the
// bucket. Call it once, before anything but Identity, Close and Unlock.
func (e *Engine) Join(clusterID string, generation int32, catalog Catalog) error {
	if had := e.identity; had.ClusterID != "" && (had.ClusterID != clusterID || had.Generation != generation) {
		return fmt.Errorf("the log dirs belong to cluster %s, generation %d, and etcd holds cluster %s, generation %d: "+
			"check log.dirs and etcd.endpoints", had.ClusterID, had.Generation, clusterID, generation)
	}
	for _, d := range e.dirs {
		if err := d.claim(clusterID, generation, e.cfg.NodeID); err != nil {
			return fmt.Errorf("cannot write to log dir %s: %w", d.path, err)
		}
	}
	e.catalog = catalog
	e.cache = cache.New(e.cfg.Store, e.cfg.CacheBytes)
	e.bucket = remote.NewBucket(remote.Config{
		Store: e.cfg.Store, ClusterID: clusterID, Generation: generation,
		Delay: e.cfg.DeleteDelay, Committed: e.committedManifests, Logger: e.logger,
	})
	e.background.Go(e.watchBucket)
	e.background.Go(func() { e.every(idleFileAge, e.pool.CloseIdle) })
	e.background.Go(func() { e.every(max(time.Second, min(e.cfg.ProducerExpiry, roundInterval)), e.makeRound) })
	return nil
}

func (e *Engine) committedManifests(ctx context.Context) (keys []string, err error) {
	pointers, err := e.catalog.Pointers(ctx)
	for id, p := range pointers {
		if p.Manifest != "" {
			keys = append(keys, e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition)+p.Manifest)
		}
	}
	return keys, err
}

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
		e.stop(fmt.Errorf("%w. The broker stops and has deleted nothing: bring back etcd's latest data, then start it again", err))
	default:
		return false
	}
	return true
}

// Close syncs and closes the logs. If that worked, the next Open reports
// incarnation as clean; 0 claims nothing.
func (e *Engine) Close(incarnation int64) error {
	e.stop(errClosed)
	failed := e.Err() != nil
	var closing errgroup.Group
	closing.SetLimit(maxClosing)
	for _, l := range e.openLogs() {
		closing.Go(func() error { return l.close(!failed) })
	}
	err := closing.Wait()
	e.background.Wait()
	if e.cache != nil {
		e.cache.Close()
	}
	for _, d := range e.dirs {
		if err == nil && !failed && incarnation != 0 {
			d.stamp.CleanIncarnation = incarnation
			err = d.stamp.write(d.fs, d.path)
		}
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
