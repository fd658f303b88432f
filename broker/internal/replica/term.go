package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// scanBytes is how much of a log a Scan reads at once.
const scanBytes = 1 << 20

// Term is a local partition in one epoch of this broker's leadership, as a
// coordinator uses it. Its calls fail once the epoch is over.
type Term struct {
	partition *Partition
	epoch     int32
}

// Terms returns a topic's partitions that this broker leads, and a channel that
// is closed when they may have changed.
func (m *Manager) Terms(topic string) (map[int32]Term, <-chan struct{}) {
	h, terms := m.current.Load(), map[int32]Term{}
	if t := h.image.Topic(topic); t != nil {
		for p := range h.topics[t.ID].all {
			if r := p.role.Load(); r.leads() {
				terms[p.id.Partition] = Term{p, r.state.Epoch}
			}
		}
	}
	return terms, h.replaced
}

func (t Term) role() (*role, error) {
	r, err := t.partition.lead(t.epoch)
	if err != nil {
		return nil, kerr.NotLeaderForPartition
	}
	return r, nil
}

// Scan visits every batch, committed or not, and returns the log's end. A batch
// is verified, and valid only during the call.
func (t Term) Scan(ctx context.Context, visit func(record.Batch) error) (end int64, err error) {
	log := t.partition.log
	o, err := log.Offsets()
	if err != nil {
		return 0, err
	}
	var buffer []byte
	purged := int64(-1)
	for next := o.Start; next < o.End && ctx.Err() == nil; {
		f, err := log.ReadUncommitted(next, scanBytes, true)
		if err != nil {
			return 0, err
		}
		buffer, err = f.Records.AppendTo(buffer[:0])
		f.Records.Release()
		if err != nil {
			return 0, err
		}
		// A tombstone that has just gone may be one that deletes a record visited already.
		if len(buffer) == 0 || purged >= 0 && f.Compaction.Purged > max(purged, next) {
			return 0, kerr.KafkaStorageError
		}
		purged = f.Compaction.Purged
		if next, err = visitBatches(buffer, next, visit); err != nil {
			log.Verify(next) // If this copy is damaged, another replica takes over.
			return 0, err
		}
	}
	if _, err := t.role(); err != nil {
		return 0, err
	}
	return o.End, ctx.Err()
}

// visitBatches returns the offset that it has come to, from next.
func visitBatches(batches []byte, next int64, visit func(record.Batch) error) (int64, error) {
	for len(batches) > 0 {
		header, err := record.ParseHeader(batches)
		if err != nil {
			return next, err
		}
		batch := record.Batch(batches[:min(header.Size(), len(batches))])
		if err := batch.Verify(); err != nil {
			return next, err
		}
		if err := visit(batch); err != nil {
			return next, err
		}
		next, batches = batch.NextOffset(), batches[len(batch):]
	}
	return next, nil
}

// Epoch returns the leader epoch.
func (t Term) Epoch() int32 { return t.epoch }

// BeganBy reports whether the term is known to have begun by a revision of the
// cluster's state.
func (t Term) BeganBy(revision int64) bool {
	r, err := t.role()
	return err == nil && r.since <= revision
}

// Append writes a batch that the broker has built, as acks=all would, and reports
// whether it is committed already. Guard may be nil.
func (t Term) Append(batch record.Batch, guard *tier.Guard) (committed bool, err error) {
	a, err := t.write(func(r *role) (tier.Appended, error) {
		switch err := r.checkFits(batch); {
		case err != nil:
			return tier.Appended{}, err
		case guard == nil:
			return t.partition.log.AppendOwn(batch, t.epoch, time.Now())
		case guard.Epoch != t.epoch:
			return tier.Appended{}, kerr.NotLeaderForPartition
		}
		return t.partition.log.AppendGuarded(batch, *guard, time.Now())
	})
	return a.Committed, err
}

func (t Term) write(do func(*role) (tier.Appended, error)) (tier.Appended, error) {
	r, err := t.role()
	if err == nil {
		err = t.partition.checkInSync(r, acksAll)
	}
	if err != nil {
		return tier.Appended{}, err
	}
	return t.partition.unlessHeld(func() (tier.Appended, error) { return do(r) })
}

// Await returns once the high watermark has reached end.
func (t Term) Await(ctx context.Context, end int64) error {
	return t.partition.log.Await(ctx, tier.Appended{End: end, Epoch: t.epoch}, true)
}
