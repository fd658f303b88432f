package group

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	// longestInterval is the time within which offsets reach the bucket if no shorter one is set.
	longestInterval = time.Minute
	// commitPatience is how long the other copies wait for one that is not committed yet,
	// and how often that one is looked at again.
	commitPatience = 100 * time.Millisecond
	// recheck is how soon the saver notices that the interval has changed, or tries the store again.
	recheck = time.Second
	// maxCopied is about how many offsets one step reads, while requests wait.
	maxCopied = 2000
)

// Archive keeps copies of the partitions of Topic in the bucket.
type Archive interface {
	// Save stores copies from a broker that led all of their partitions at a revision of
	// the cluster's state. They replace those of lower revisions, and of earlier calls.
	Save(ctx context.Context, topic meta.TopicID, revision int64, copies map[int32]Copy) error
	// Restored returns the copy that the restore left for a partition. It is empty once
	// a coordinator has saved a later one.
	Restored(ctx context.Context, topic meta.TopicID, partition int32) (Copy, error)
}

// A saver copies the partitions whose offsets have changed, and stores them together.
type saver struct {
	Config
	view    func(partition int32) *coordinator.View[*machine]
	backlog *backlog

	turn *semaphore.Weighted // held through a round
	// held has the copies that wait for the high watermark or the store. Guarded by turn.
	held map[int32]heldCopy
}

type heldCopy struct {
	Copy
	view *coordinator.View[*machine]
}

func newSaver(cfg Config) *saver {
	return &saver{Config: cfg, backlog: newBacklog(), turn: semaphore.NewWeighted(1), held: map[int32]heldCopy{}}
}

// Flush saves what has been committed so far, ahead of its time.
func (c *Coordinator) Flush(ctx context.Context) error {
	// A copy that was held may be older than that, and keeps the next from being taken.
	for range 2 {
		if _, _, err := c.saver.round(ctx, true); err != nil {
			return err
		}
	}
	return nil
}

// run has no timer while nothing changes.
func (s *saver) run(ctx context.Context) {
	var took time.Duration // by the last copies to reach the bucket
	var retryAt time.Time  // zero unless copies are held
	for failing := false; ctx.Err() == nil; {
		now, due := time.Now(), s.backlog.due(s.patience(took))
		next := due
		if !retryAt.IsZero() && (failing || due.IsZero() || retryAt.Before(due)) {
			next = retryAt
		}
		if next.IsZero() || next.After(now) {
			s.rest(ctx, next)
			continue
		}
		age, held, err := s.round(ctx, !due.IsZero() && !due.After(now))
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			s.Logger.Warn("cannot save the groups' offsets to the bucket; trying until it works", "error", err)
		case err == nil && failing:
			s.Logger.Info("able to save the groups' offsets to the bucket again")
		}
		failing, took, retryAt = err != nil, cmp.Or(age, took), time.Time{}
		if failing {
			retryAt = time.Now().Add(recheck)
		} else if held {
			retryAt = now.Add(commitPatience)
		}
	}
}

// patience is how long a change may wait for its round, which must end within the interval.
func (s *saver) patience(took time.Duration) time.Duration {
	interval := min(cmp.Or(s.UploadInterval(), longestInterval), longestInterval)
	return interval - min(max(interval/5, 2*took), interval/2)
}

// rest waits for a change, or towards a time if that is not zero.
func (s *saver) rest(ctx context.Context, until time.Time) {
	var timer <-chan time.Time
	if !until.IsZero() {
		timer = time.After(min(time.Until(until), recheck))
	}
	select {
	case <-timer:
	case <-s.backlog.grown:
	case <-ctx.Done():
	}
}

// round takes new copies if asked to, and saves all that are committed. It returns the age
// of the oldest that it saved, or zero, and whether any are left.
func (s *saver) round(ctx context.Context, take bool) (age time.Duration, left bool, err error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return 0, false, err
	}
	defer s.turn.Release(1)
	if take {
		for _, partition := range s.backlog.take() {
			s.hold(partition)
		}
	}
	im := s.dropDeposed()
	if copies := s.committed(ctx); len(copies) > 0 {
		if err := s.Archive.Save(ctx, im.Topic(Topic).ID, im.Revision, copies); err != nil {
			return 0, true, err
		}
		for partition, c := range copies {
			age = max(age, time.Since(time.UnixMilli(c.Taken)))
			s.release(partition)
		}
	}
	return age, len(s.held) > 0, nil
}

// hold copies a partition. One that is not loaded here enters the backlog again if it ever is.
func (s *saver) hold(partition int32) {
	if view := s.view(partition); view != nil {
		if c, err := takeCopy(view, func() { s.backlog.noteChange(partition) }); err == nil {
			s.held[partition] = heldCopy{c, view}
			return
		}
	}
	s.release(partition)
}

func (s *saver) release(partition int32) {
	delete(s.held, partition)
	s.backlog.settle(partition)
}

// dropDeposed returns an image in which this broker leads the partition of every copy that
// is left, in the term of that copy: each term began before the image, and outlasts it.
func (s *saver) dropDeposed() *meta.Image {
	im := s.Image()
	terms, _ := s.Terms()
	for partition, c := range s.held {
		p, log := im.Topic(Topic).Partition(partition), c.view.Log()
		if c.view.Over() || terms[partition] != log || p == nil || p.Epoch != log.Epoch() {
			s.release(partition)
		}
	}
	return im
}

// committed returns the copies that no failover can take back.
func (s *saver) committed(ctx context.Context) map[int32]Copy {
	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	copies := map[int32]Copy{}
	for partition, c := range s.held {
		if c.view.Await(ctx) == nil {
			copies[partition] = c.Copy
		}
	}
	return copies
}

// takeCopy reads each group whole, a few in a step, and encodes them between the steps.
// The first change from its start on calls changed, whether or not the copy shows it.
func takeCopy(view *coordinator.View[*machine], changed func()) (Copy, error) {
	taken := time.Now()
	var ids []string
	err := view.Read(func(m *machine) {
		m.copied, m.changed = true, changed
		ids = slices.AppendSeq(make([]string, 0, len(m.groups)), maps.Keys(m.groups))
	})
	var copier Copier
	var some []groupOffset
	for err == nil && len(ids) > 0 {
		err = view.Read(func(m *machine) { some, ids = m.readOffsets(some[:0], ids) })
		for _, o := range some {
			copier.Add(o.group, o.Offset)
		}
	}
	return copier.Copy(taken.UnixMilli()), err
}

type groupOffset struct {
	group string
	Offset
}

// readOffsets appends the offsets of the first few groups, and returns the ids that are left.
// Those of open transactions are not among a group's offsets yet.
func (m *machine) readOffsets(offsets []groupOffset, ids []string) (_ []groupOffset, left []string) {
	for n := 0; len(ids) > 0 && n+len(offsets) < maxCopied; n, ids = n+1, ids[1:] {
		if g := m.groups[ids[0]]; g != nil {
			for _, o := range g.offsets {
				offsets = append(offsets, groupOffset{g.id, o})
			}
		}
	}
	return offsets, ids
}
