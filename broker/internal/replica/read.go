package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// Read is one partition's part of a fetch.
type Read struct {
	Offset int64
	// CurrentEpoch is the leader epoch that the client believes in, and
	// LastFetchedEpoch that of the record before Offset. Either may be -1.
	CurrentEpoch, LastFetchedEpoch int32
	MaxBytes                       int
	// AtLeastOne lets the first batch exceed MaxBytes.
	AtLeastOne bool
}

// Fetched is the answer to a Read. The caller must release Records.
type Fetched struct {
	Records                         record.Span
	LogStart, Stable, HighWatermark int64
	// Diverging, if set, is where the client's log last agrees with this one.
	Diverging *EpochEnd
	// More is set if there are committed records that this answer lacks.
	More bool
}

// Read returns the records that are at hand. It never waits for the bucket.
func (p *Partition) Read(r Read) (Fetched, error) {
	if _, err := p.lead(r.CurrentEpoch); err != nil {
		return Fetched{}, err
	}
	if r.LastFetchedEpoch != anyEpoch {
		if fetched, err := p.diverge(r); fetched.Diverging != nil || err != nil {
			return fetched, err
		}
	}
	f, err := p.log.Read(r.Offset, r.MaxBytes, r.AtLeastOne)
	return Fetched{Records: f.Records, LogStart: f.Start, Stable: f.HighWatermark, HighWatermark: f.HighWatermark, More: f.More}, err
}

// diverge sets Diverging if the client has read records that this log lacks.
func (p *Partition) diverge(r Read) (Fetched, error) {
	o, err := p.log.Offsets()
	if err != nil {
		return Fetched{}, err
	}
	epoch, end, err := p.log.EpochEnd(r.LastFetchedEpoch)
	switch {
	case err != nil:
		return Fetched{}, err
	case end < 0 || r.Offset < o.Start:
		return Fetched{}, kerr.OffsetOutOfRange
	case epoch < r.LastFetchedEpoch || end < r.Offset:
		return Fetched{LogStart: o.Start, Stable: o.HighWatermark, HighWatermark: o.HighWatermark, Diverging: &EpochEnd{epoch, end}}, nil
	}
	return Fetched{}, nil
}

// Watch has w woken whenever a Read might give another answer than before.
func (p *Partition) Watch(w tier.Watcher) { p.log.Watch(w) }

// Unwatch undoes Watch.
func (p *Partition) Unwatch(w tier.Watcher) { p.log.Unwatch(w) }
