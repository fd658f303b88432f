package record

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The types of control record that end a transaction.
const (
	abortType  = 0
	commitType = 1
)

// Marker ends a producer's transaction in one partition.
type Marker struct {
	ProducerID    int64
	ProducerEpoch int16
	// CoordinatorEpoch is the leader epoch of the coordinator's own partition.
	CoordinatorEpoch int32
	Commit           bool
	// Bumped says that ProducerEpoch is one above the transaction's, as in
	// transaction version 2. A batch does not keep it.
	Bumped bool
	// Sent is zero unless a Firn coordinator sent it. A batch does not keep it.
	Sent Sending
}

// Sending tells one copy of a marker from the next. Unless a marker is Bumped, nothing
// else keeps one that the network delayed from ending its producer's next transaction.
type Sending struct {
	// Revision is of the cluster's state, by which the coordinator chose the leader.
	Revision int64
	// Number rises within a coordinator's epoch.
	Number int64
}

// Batch encodes the marker as a control batch.
func (m Marker) Batch(now time.Time) Batch {
	kind := int16(abortType)
	if m.Commit {
		kind = commitType
	}
	const version = 0
	b := Build(None, &Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, Sequence: -1, Transactional: true}, Record{
		Timestamp: now.UnixMilli(),
		Key:       kbin.AppendInt16(kbin.AppendInt16(nil, version), kind),
		Value:     kbin.AppendInt32(kbin.AppendInt16(nil, version), m.CoordinatorEpoch),
	})
	b.setAttributes(b.attributes() | controlBit)
	b.seal()
	return b
}

// Marker decodes a whole batch that ends a transaction, and reports false for any other.
func (b Batch) Marker() (m Marker, ok bool) {
	if !b.Control() {
		return m, false
	}
	err := b.Entries(func(e Entry) error {
		if len(e.Key) >= 4 && len(e.Value) >= 6 {
			kind := binary.BigEndian.Uint16(e.Key[2:])
			m = Marker{
				ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
				CoordinatorEpoch: int32(binary.BigEndian.Uint32(e.Value[2:])), Commit: kind == commitType,
			}
			ok = kind == abortType || kind == commitType
		}
		return nil
	})
	return m, ok && err == nil
}
