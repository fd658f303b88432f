package txn

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

const (
	keyVersion   = 0
	valueVersion = 1
	// lastEpochTag is Firn's own field in the value, which Kafka's readers skip. Kafka
	// keeps that epoch in memory, and after a failover fences a producer that retries.
	lastEpochTag = 18000

	// none stands for a producer id, an epoch or a time that there is not.
	none = -1
	// lastUsableEpoch leaves one more for the marker that ends its transaction.
	lastUsableEpoch = math.MaxInt16 - 1
	// bumpingVersion is the transaction version in which every end takes a new epoch.
	bumpingVersion = 2
)

// The phases of an id.
const (
	empty          = kmsg.TransactionStateEmpty
	ongoing        = kmsg.TransactionStateOngoing
	prepareCommit  = kmsg.TransactionStatePrepareCommit
	prepareAbort   = kmsg.TransactionStatePrepareAbort
	completeCommit = kmsg.TransactionStateCompleteCommit
	completeAbort  = kmsg.TransactionStateCompleteAbort
)

// Producer is one life of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// Nobody is the Producer of a request that names none.
var Nobody = Producer{none, none}

// Partition is one that a transaction writes to.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) compare(q Partition) int {
	return cmp.Or(strings.Compare(p.Topic, q.Topic), cmp.Compare(p.Index, q.Index))
}

// ByTopic yields each run of partitions of one topic.
func ByTopic(partitions []Partition, yield func(topic string, indexes []int32)) {
	var indexes []int32
	for i, p := range partitions {
		if indexes = append(indexes, p.Index); i+1 == len(partitions) || partitions[i+1].Topic != p.Topic {
			yield(p.Topic, indexes)
			indexes = nil
		}
	}
}

// State is all that is stored of an id. Each record holds the whole of it.
type State struct {
	Producer
	Phase         kmsg.TransactionState
	TimeoutMillis int32
	// Partitions are in order, and never change. There are none outside a transaction.
	Partitions []Partition
	// Started and updated are in milliseconds since the epoch.
	Started, updated int64

	// former is the Producer that asked for the current one, or that timed out. It may
	// learn the current one by asking again. It is Nobody once a rival has taken over.
	former Producer
	// nextID replaces ID at completion, if the decision took the last epoch.
	nextID int64
	// bumped is set if the decision took a new epoch.
	bumped bool
}

func (s *State) decided() bool { return s.Phase == prepareCommit || s.Phase == prepareAbort }

func tombstone(id string) coordinator.Record {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	return coordinator.Record{Key: key.AppendTo(make([]byte, 0, 4+len(id)))}
}

func (s *State) record(id string) coordinator.Record {
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.ProducerID, value.ProducerEpoch, value.State = valueVersion, s.ID, s.Epoch, s.Phase
	value.TimeoutMillis, value.StartTimestamp, value.LastUpdateTimestamp = s.TimeoutMillis, s.Started, s.updated
	if value.NextProducerID = s.nextID; s.bumped {
		value.ClientTransactionVersion = bumpingVersion
	}
	if s.former != Nobody {
		value.UnknownTags.Set(lastEpochTag, kbin.AppendInt16(nil, s.former.Epoch))
		if s.former.ID != s.ID {
			value.PreviousProducerID = s.former.ID
		}
	}
	if s.Phase != empty {
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	ByTopic(s.Partitions, func(topic string, indexes []int32) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	})
	r := tombstone(id)
	r.Value = value.AppendTo(make([]byte, 0, 128))
	return r
}

func parseID(raw []byte) (string, error) {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(raw); err != nil || key.Version != keyVersion {
		return "", fmt.Errorf("the key %.40q names no transactional id; another version of Firn may have written it", raw)
	}
	return key.TransactionalID, nil
}

func parseState(raw []byte) (State, error) {
	var value kmsg.TxnMetadataValue
	// A later version need not parse.
	if err := value.ReadFrom(raw); err != nil && value.Version <= valueVersion {
		return State{}, fmt.Errorf("the state of a transaction: %w", err)
	}
	if value.Version != valueVersion || value.State < empty || value.State > completeAbort {
		return State{}, fmt.Errorf("a transaction of version %d in state %d; another version of Firn may have written it", value.Version, value.State)
	}
	s := State{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, Phase: value.State,
		TimeoutMillis: value.TimeoutMillis, Started: value.StartTimestamp, updated: value.LastUpdateTimestamp,
		former: Nobody, nextID: value.NextProducerID, bumped: value.ClientTransactionVersion >= bumpingVersion,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == lastEpochTag {
			s.former = Producer{s.ID, (&kbin.Reader{Src: field}).Int16()}
		}
	})
	if value.PreviousProducerID != none {
		s.former.ID = value.PreviousProducerID
	}
	for _, t := range value.Topics {
		for _, index := range t.Partitions {
			s.Partitions = append(s.Partitions, Partition{t.Topic, index})
		}
	}
	return s, nil
}
