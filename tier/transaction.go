package tier

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
)

// Transaction is a producer's transaction in one log.
type Transaction struct {
	ProducerID int64
	First      int64 // the offset of its first record
}

// Guard is the moment at which a transaction was found to be under way. A batch that
// is appended with it cannot land behind that transaction's marker.
type Guard struct {
	// Check is set unless the log has seen the transaction. Its coordinator must then
	// confirm it, after the Guard was made and before it is used.
	Check bool
	// Epoch is the leader epoch in which alone it holds.
	Epoch int32

	hot *local.Log
	end int64
}

// Guard prepares for a transactional batch of p's, unless its epoch is over. Afresh says
// that each of its transactions begins at sequence 0, as in transaction version 2.
func (l *Log) Guard(p record.Producer, afresh bool, now time.Time) (Guard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.takes(l.state.Epoch); err != nil {
		return Guard{}, err
	}
	if afresh && p.Sequence > 0 {
		p.Sequence = 0
	}
	open, err := l.hot.Announce(p.ID, p.Epoch, p.Sequence, now)
	return Guard{Check: !open, Epoch: l.state.Epoch, hot: l.hot, end: l.end}, err
}

// AppendGuarded is Append for a batch that g was made for.
func (l *Log) AppendGuarded(batch record.Batch, g Guard, now time.Time) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.hot == nil:
	case l.hot != g.hot || l.state.Epoch != g.Epoch:
		return Appended{}, kerr.NotLeaderForPartition
	case l.hot.EndedSince(batch.ProducerID(), g.end):
		return Appended{}, fmt.Errorf("the transaction of producer %d has ended: %w", batch.ProducerID(), kerr.InvalidTxnState)
	}
	return l.append(batch, g.Epoch, now, l.reserve)
}

// AppendMarker ends a producer's transaction, if the log leads in epoch. It may use
// the disk's reserve.
func (l *Log) AppendMarker(m record.Marker, epoch int32, now time.Time) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.takes(epoch); err != nil {
		return Appended{}, err
	}
	return l.appended(l.hot.AppendMarker(m, epoch, now))
}

// Producer is what a log knows of an idempotent producer. What it lacks is -1.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	// CoordinatorEpoch is that of its last marker.
	CoordinatorEpoch int32
	// First is where its open transaction begins.
	First int64
}

// Producers returns the producers that have not expired, by id.
func (l *Log) Producers() ([]Producer, error) {
	v := l.view()
	if v.hot == nil {
		return nil, unavailable(v.offline)
	}
	var all []Producer
	for _, p := range v.hot.Describe() {
		all = append(all, Producer(p))
	}
	return all, nil
}
