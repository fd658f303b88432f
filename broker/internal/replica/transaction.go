package replica

import (
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// Guard prepares a leader for a transactional batch, as [tier.Log.Guard] does.
func (p *Partition) Guard(producer record.Producer, afresh bool) (tier.Guard, error) {
	p.awaitSuccession()
	if _, err := p.lead(anyEpoch); err != nil {
		return tier.Guard{}, err
	}
	return p.log.Guard(producer, afresh, time.Now())
}

// Term returns the partition's current term, if it leads.
func (p *Partition) Term() (Term, error) {
	p.awaitSuccession()
	r, err := p.lead(anyEpoch)
	if err != nil {
		return Term{}, err
	}
	return Term{p, r.state.Epoch}, nil
}

// AppendMarker ends a producer's transaction, as acks=all would. It returns the log's
// end, and whether that is committed already.
func (t Term) AppendMarker(m record.Marker) (end int64, committed bool, err error) {
	a, err := t.write(func(*role) (tier.Appended, error) { return t.partition.log.AppendMarker(m, t.epoch, time.Now()) })
	return a.End, a.Committed, err
}

// Producers returns those that any replica of the partition knows.
func (p *Partition) Producers() ([]tier.Producer, error) { return p.log.Producers() }
