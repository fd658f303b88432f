package group

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	offsetType         = 1
	offsetValueVersion = 4
	// expiryTag is Firn's own field in that value, which Kafka's readers skip. Kafka
	// stores an expiry in version 1, and loses the topic's id by it.
	expiryTag = 18000

	// maxStepBytes is where a step stops writing offsets. Its batch then fits the
	// smallest segment, with one more record of the greatest size.
	maxStepBytes = 900 << 10
	// recordOverhead is the most that a batch adds to a key and a value.
	recordOverhead = 16
)

// Partition is what an offset is committed for.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) compare(q Partition) int {
	return cmp.Or(strings.Compare(p.Topic, q.Topic), cmp.Compare(p.Index, q.Index))
}

// Offset is where a group goes on in a partition.
type Offset struct {
	Partition
	// TopicID keeps the offset from counting in a later topic of the same name.
	TopicID     meta.TopicID
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Committed and Expires are in milliseconds since the epoch. Expires is zero
	// unless the client chose its own retention.
	Committed, Expires int64
	// Unstable is set only by Fetch, in place of an offset that a transaction may change.
	Unstable bool
}

// NoOffset is what a group without a commit has in a partition.
func NoOffset(p Partition) Offset { return Offset{Partition: p, Offset: -1, LeaderEpoch: -1} }

// orphaned reports whether the offset's topic has been deleted.
func (o Offset) orphaned(im *meta.Image) bool {
	t := im.Topic(o.Topic)
	return t == nil || t.ID != o.TopicID
}

func (p Partition) tombstone(groupID string) coordinator.Record {
	key := kmsg.OffsetCommitKey{Version: offsetType, Group: groupID, Topic: p.Topic, Partition: p.Index}
	return coordinator.Record{Key: key.AppendTo(make([]byte, 0, 10+len(groupID)+len(p.Topic)))}
}

func (o Offset) record(groupID string) coordinator.Record {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, TopicID: o.TopicID,
		Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata, CommitTimestamp: o.Committed,
	}
	if o.Expires != 0 {
		value.UnknownTags.Set(expiryTag, kbin.AppendInt64(nil, o.Expires))
	}
	r := o.tombstone(groupID)
	r.Value = value.AppendTo(make([]byte, 0, 48+len(o.Metadata)))
	return r
}

func parseOffset(p Partition, data []byte) (Offset, error) {
	var value kmsg.OffsetCommitValue
	// A later version need not parse.
	if err := value.ReadFrom(data); err != nil && value.Version <= offsetValueVersion {
		return Offset{}, fmt.Errorf("the value of an offset: %w", err)
	}
	if value.Version != offsetValueVersion {
		return Offset{}, fmt.Errorf("an offset of version %d; another version of Firn may have written it", value.Version)
	}
	o := Offset{
		Partition: p, TopicID: value.TopicID,
		Offset: value.Offset, LeaderEpoch: value.LeaderEpoch, Metadata: value.Metadata, Committed: value.CommitTimestamp,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == expiryTag {
			o.Expires = (&kbin.Reader{Src: field}).Int64()
		}
	})
	return o, nil
}

// applyOffset takes a record whose key has been read up to the end of the group's id.
func (m *machine) applyOffset(g *group, key kbin.Reader, r coordinator.Record) error {
	p := Partition{Topic: key.String(), Index: key.Int32()}
	if err := key.Complete(); err != nil {
		return fmt.Errorf("the key of an offset: %w", err)
	}
	if p == refillMark.Partition {
		m.refilling = r.Value != nil
		return nil
	}
	if r.Value == nil {
		if _, stored := g.offsets[p]; stored {
			m.noteChange()
		}
		delete(g.offsets, p)
		delete(g.pending, p)
		return nil
	}
	o, err := parseOffset(p, r.Value)
	if err != nil {
		return err
	}
	if g.listed = true; r.Role == coordinator.Pending {
		m.hold(g, r.ProducerID, o)
	} else {
		m.store(g, o, len(g.pending[p]))
	}
	return nil
}

// store makes o the group's offset. The first n that are pending for its partition come
// before it in the log, and so lose to it, as they do when the log is compacted.
func (m *machine) store(g *group, o Offset, n int) {
	if m.copied && !o.repeats(g.offsets[o.Partition]) {
		m.noteChange()
	}
	if g.offsets == nil {
		g.offsets = map[Partition]Offset{}
	}
	g.offsets[o.Partition] = o
	for i := range n {
		g.pending[o.Partition][i].overtaken = true
	}
}

// all yields an offset for each partition that has one, even if that is only pending.
func (g *group) all(yield func(Offset) bool) {
	for _, o := range g.offsets {
		if !yield(o) {
			return
		}
	}
	for p, pending := range g.pending {
		if _, stored := g.offsets[p]; !stored && !yield(pending[0].Offset) {
			return
		}
	}
}

func size(r coordinator.Record) int { return len(r.Key) + len(r.Value) + recordOverhead }

// dropOffsets writes tombstones for the offsets that match, as far as one step may.
// It reports how many it wrote, and whether those were all.
func (g *group) dropOffsets(s *coordinator.Step, match func(Offset) bool) (n int, all bool) {
	bytes := 0
	for o := range g.all {
		if !match(o) {
			continue
		}
		if bytes > maxStepBytes {
			return n, false
		}
		r := o.tombstone(g.id)
		s.Write(r)
		n, bytes = n+1, bytes+size(r)
	}
	return n, true
}
