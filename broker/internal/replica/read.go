package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica/isr"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// Reader is who fetches. The zero value is a consumer that names no rack.
type Reader struct {
	Follower   isr.Process
	Connection int64 // a follower's, as it numbers them
	Rack       string
	// AnyReplica is set for a consumer that knows of reads from followers.
	AnyReplica bool
	// Stable is set for a consumer that reads only committed transactions.
	Stable bool
	// Allowance, unless nil, limits what is downloaded for a consumer.
	Allowance *tier.Allowance
}

// Follows reports whether the reader is another replica.
func (r Reader) Follows() bool { return r.Follower.Start > 0 }

// Read is one partition's part of a fetch.
type Read struct {
	Reader
	Offset int64
	// CurrentEpoch is the leader epoch that the client believes in, and
	// LastFetchedEpoch that of the record before Offset. Either may be -1.
	CurrentEpoch, LastFetchedEpoch int32
	// LocalStart and Compacted are a follower's.
	LocalStart, Compacted int64
	// Renewed is set for the first read since the partition entered the fetch session.
	Renewed  bool
	MaxBytes int
	// AtLeastOne lets the first batch exceed MaxBytes.
	AtLeastOne bool
}

// Fetched is the answer to a Read. The caller must release Records.
type Fetched struct {
	Records                         record.Span
	LogStart, Stable, HighWatermark int64
	// Aborted is for a Stable reader: the aborted transactions that overlap Records.
	Aborted []tier.Transaction
	// Diverging, if set, is where the client's log last agrees with this one.
	Diverging *EpochEnd
	// Elsewhere, if set, is the replica that the client should read instead.
	Elsewhere *int32
	// More is set if there are records for the reader that this answer lacks.
	More bool
	// Eager is set if a new high watermark is worth an answer by itself.
	Eager bool
	// Compaction is for a follower.
	Compaction tier.Compaction
}

func fetchedOf(f tier.Fetched) Fetched {
	return Fetched{
		Records: f.Records, LogStart: f.Start, Stable: f.Stable, HighWatermark: f.HighWatermark,
		Aborted: f.Aborted, More: f.More, Compaction: f.Compaction,
	}
}

// Read returns the records that are at hand. It never waits for the bucket.
func (p *Partition) Read(r Read) (Fetched, error) {
	if r.Follows() {
		return p.feed(r)
	}
	role := p.role.Load()
	if err := role.check(r.CurrentEpoch); err != nil {
		return Fetched{}, err
	}
	byRack := r.Rack != "" && p.manager.cfg.Settings.Replication.RackAware
	switch {
	case byRack && role.leads():
		if id := p.nearest(role, r); id != role.self.ID {
			return p.redirect(id)
		}
	case byRack && role.source() != meta.NoBroker:
		return p.readAsFollower(role, r)
	case r.AnyReplica && role.source() != meta.NoBroker && role.inSync():
		// It has every record that a consumer can have seen.
	case !role.leads():
		return Fetched{}, kerr.NotLeaderForPartition
	}
	return p.readAsConsumer(r)
}

func (p *Partition) readAsConsumer(r Read) (Fetched, error) {
	if r.LastFetchedEpoch != anyEpoch {
		o, err := p.log.Offsets()
		if err != nil {
			return Fetched{}, err
		}
		if f, err := p.diverge(r, o); f.Diverging != nil || err != nil {
			return f, err
		}
	}
	f, err := p.log.ReadAs(tier.Consumer{Stable: r.Stable, Allowance: r.Allowance}, r.Offset, r.MaxBytes, r.AtLeastOne)
	return fetchedOf(f), err
}

// readAsFollower leaves it to the leader to say that a consumer's position is
// wrong: this log may only be behind.
func (p *Partition) readAsFollower(role *role, r Read) (Fetched, error) {
	if role.inSync() {
		f, err := p.readAsConsumer(r)
		if f.Diverging == nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			return f, err
		}
	}
	return p.redirect(role.source())
}

// nearest returns the in-sync replica in the reader's rack that has the most of
// the log. The leader wins ties, and stands in if there is none.
func (p *Partition) nearest(role *role, r Read) int32 {
	best, bestEnd := role.self.ID, r.Offset-1
	o, err := p.log.Offsets()
	if err != nil || p.manager.cfg.Settings.Rack == r.Rack {
		return best
	}
	if f, err := p.diverge(r, o); err != nil || f.Diverging != nil {
		return best
	}
	for _, m := range role.state.ISR {
		if b := role.broker(m.ID); b != nil && b.Live && !b.Stopping && b.Rack == r.Rack {
			if end := p.followerEnd(m.ID); end > bestEnd {
				best, bestEnd = m.ID, end
			}
		}
	}
	return best
}

func (p *Partition) redirect(to int32) (Fetched, error) {
	o, err := p.log.Offsets()
	return Fetched{LogStart: o.Start, Stable: o.Stable, HighWatermark: o.HighWatermark, Elsewhere: &to}, err
}

// diverge sets Diverging if the client has read records that this log lacks.
func (p *Partition) diverge(r Read, o tier.Offsets) (Fetched, error) {
	switch {
	case r.Offset < o.Start:
		return Fetched{}, kerr.OffsetOutOfRange
	case r.LastFetchedEpoch == anyEpoch, r.LastFetchedEpoch == o.LastEpoch && r.Offset <= o.End:
		return Fetched{}, nil
	}
	epoch, end, err := p.log.EpochEnd(r.LastFetchedEpoch)
	switch {
	case err != nil:
		return Fetched{}, err
	case end < 0:
		return Fetched{}, kerr.OffsetOutOfRange
	case epoch < r.LastFetchedEpoch || end < r.Offset:
		return divergence(o, epoch, end), nil
	}
	return Fetched{}, nil
}

func divergence(o tier.Offsets, epoch int32, end int64) Fetched {
	return Fetched{LogStart: o.Start, Stable: o.Stable, HighWatermark: o.HighWatermark, Diverging: &EpochEnd{epoch, end}}
}

// Watch has w woken whenever a Read by that reader might give another answer.
func (p *Partition) Watch(w tier.Watcher, by Reader) {
	if by.Follows() {
		p.log.WatchEnd(w)
	} else {
		p.log.Watch(w)
	}
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w tier.Watcher) { p.log.Unwatch(w) }
