package tier

import (
	"context"
	"fmt"

	"github.com/firn/firn/tier/internal/cache"
	"github.com/firn/firn/tier/internal/remote"
)

// Cluster is a cluster as a fresh read of its metadata shows it.
type Cluster struct {
	ID         string
	Generation int32
	Revision   Revision
	// Keeping is what the restore that began the generation makes of this broker's disks.
	Keeping Keeping
}

// Revision says how far a cluster's metadata has come. Neither number goes back
// unless the metadata is restored from a backup.
type Revision struct {
	// Topics is that of the last change to the topics or their settings.
	Topics int64 `json:"topics"`
	// Latest is that of the last change of any kind. It proves less, since a
	// restored etcd soon passes it again.
	Latest int64 `json:"latest"`
}

// Join marks the directories as in use by a cluster, and starts to check the
// bucket. Call it once, before anything but Identity, Close and Unlock.
func (e *Engine) Join(c Cluster, catalog Catalog) error {
	if err := e.admit(c); err != nil {
		return err
	}
	for _, d := range e.dirs {
		if err := d.claim(c, e.cfg.NodeID); err != nil {
			return fmt.Errorf("cannot write to log dir %s: %w", d.path, err)
		}
	}
	e.Witness(c.Revision)

	e.catalog = catalog
	e.cache = cache.New(e.cfg.Store, e.cfg.CacheBytes, &e.coldReadLimit)
	e.bucket = remote.NewBucket(remote.Config{
		Store: e.cfg.Store, ClusterID: c.ID, Generation: c.Generation,
		Delay: e.cfg.DeleteDelay, Committed: e.committedManifests, UploadLimit: &e.uploadLimit, Logger: e.logger,
	})
	e.loadScrub()
	e.background.Go(e.scrubBucket)
	e.background.Go(e.watchBucket)
	e.background.Go(func() { e.every(upkeepInterval, e.keepUp) })
	e.background.Go(func() { e.onTicks(e.rounds, e.makeRound) })
	if e.cfg.ScrubInterval > 0 {
		e.background.Go(e.scrub)
	}
	return nil
}

// Witness notes that the metadata has reached a revision, so that a later Join
// refuses an older one. Call it before acting on that revision. It waits for the
// disks only if the topics have changed; other changes are recorded in seconds.
func (e *Engine) Witness(r Revision) {
	if last := e.seen.Swap(&r); last == nil || last.Topics != r.Topics {
		e.restamp()
	}
}

// restamp records the revision wherever it can: a full disk must not keep a
// topic from being deleted.
func (e *Engine) restamp() {
	e.stamping.Lock()
	defer e.stamping.Unlock()
	for _, d := range e.dirs {
		next := d.stamp
		if d.reconciled {
			next.Kept = era{}
		}
		if next.Seen = *e.seen.Load(); next == d.stamp {
			continue
		}
		if err := next.write(d.fs, d.path); err == nil {
			d.stamp = next
		} else {
			e.failOn(err)
		}
	}
}

func (e *Engine) committedManifests(ctx context.Context) (keys []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	pointers, err := e.catalog.Pointers(ctx)
	for id, p := range pointers {
		if p.Manifest != "" {
			keys = append(keys, e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition)+p.Manifest)
		}
	}
	return keys, err
}
