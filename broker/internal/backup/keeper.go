// Package backup keeps the bucket able to speak for itself: it writes the
// cluster's description there, and empties the topics that were deleted.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

var errClosed = errors.New("the keeper of the cluster's description is closed")

// Archive is the cluster's part of the bucket.
type Archive interface {
	// Describe stores a description of the catalog at revision.
	Describe(ctx context.Context, revision int64, body []byte) error
	// Described returns the revision of the newest description, or 0.
	Described(ctx context.Context) (int64, error)
	// PruneDescriptions deletes the descriptions of earlier revisions.
	PruneDescriptions(ctx context.Context, before int64) error
	// PurgeTopic deletes all that a topic has in the bucket, and counts it.
	PurgeTopic(ctx context.Context, name string, id [16]byte) (found int, err error)
}

// Cluster is what a Keeper uses of the cluster package's type of that name.
type Cluster interface {
	Image() *meta.Image
	Changed() <-chan struct{}
	Sync(ctx context.Context) (*meta.Image, error)
	Controls(im *meta.Image) bool
	RemoveTombstone(ctx context.Context, id meta.TopicID) (int64, error)
	Fail(fault error) error
}

// Config tunes a Keeper.
type Config struct {
	DeleteDelay time.Duration // how long readers and writers in flight are given
	Logger      *slog.Logger
}

// Keeper runs on every broker. Any writes a description that it needs; the
// controller also keeps the description current, and does all the deleting.
type Keeper struct {
	cluster Cluster
	archive Archive
	delay   time.Duration
	log     *slog.Logger

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
	asked  chan struct{} // wanted has risen

	mu        sync.Mutex
	wanted    int64         // the highest revision that anyone has waited for
	described int64         // the bucket holds a description at least this new
	advanced  chan struct{} // closed and replaced when described rises
	fault     error         // of the last attempt to describe
}

// Start runs a Keeper until Close.
func Start(cluster Cluster, archive Archive, cfg Config) *Keeper {
	k := &Keeper{
		cluster:  cluster,
		archive:  archive,
		delay:    cfg.DeleteDelay,
		log:      cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		asked:    make(chan struct{}, 1),
		advanced: make(chan struct{}),
	}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.wg.Go(k.describeLoop)
	k.wg.Go(k.pruneLoop)
	k.wg.Go(k.purgeLoop)
	return k
}

// Close ends the work in progress. A later Keeper takes it up again.
func (k *Keeper) Close() {
	k.cancel()
	k.wg.Wait()
}

// AwaitTopic returns once a description in the bucket shows the topic with its
// present partitions and settings. It waits out a store that is down, and costs
// nothing if such a description is known.
func (k *Keeper) AwaitTopic(ctx context.Context, id meta.TopicID) error {
	if t := k.cluster.Image().TopicByID(id); t != nil {
		// A description that was written after a deletion does not show the topic.
		if err := k.await(ctx, t.Revision); err != nil || k.cluster.Image().TopicByID(id) != nil {
			return err
		}
	}
	return fmt.Errorf("topic %s has been deleted", id)
}

// await waits for a description of revision, which the mirror has reached, or later.
func (k *Keeper) await(ctx context.Context, revision int64) error {
	for {
		described, advanced := k.progress()
		if described >= revision {
			return nil
		}
		k.ask(revision)
		select {
		case <-advanced:
		case <-k.ctx.Done():
			return errClosed
		case <-ctx.Done():
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.fault != nil {
				return fmt.Errorf("%w while waiting to write the cluster's description: %w", ctx.Err(), k.fault)
			}
			return ctx.Err()
		}
	}
}

func (k *Keeper) progress() (described int64, advanced <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.described, k.advanced
}

func (k *Keeper) ask(revision int64) {
	k.mu.Lock()
	k.wanted = max(k.wanted, revision)
	k.mu.Unlock()
	select {
	case k.asked <- struct{}{}:
	default:
	}
}

// sleep reports whether d passed before Close.
func (k *Keeper) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-k.ctx.Done():
		return false
	}
}
