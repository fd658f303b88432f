package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/firn/firn/broker/internal/meta"
)

// The topics that coordinators keep their state in.
const (
	offsetsTopic     = "__consumer_offsets"
	transactionTopic = "__transaction_state"
)

// leastSegmentBytes is the least that segment.bytes may be.
const leastSegmentBytes = 1 << 20

// A find is a topic as the kept disks show it.
type find struct {
	id   meta.TopicID
	name string
	// era is the latest in which a disk held it, and written the time of its last append.
	era     meta.Era
	written int64
	copies  map[int32][]heldCopy // by partition, and then in order of broker
	unheld  map[int32]meta.Copy  // what a broker has found in the bucket instead
}

type heldCopy struct {
	meta.Copy
	broker int32
}

// finds returns the topics on the kept disks that the restored cluster has or should have,
// in order of name.
func (pl *Planner) finds() (finds []*find) {
	for _, rivals := range pl.gather() {
		rivals = slices.DeleteFunc(rivals, func(f *find) bool { return pl.im.TopicByID(f.id) == nil && !pl.outranksDescription(f) })
		if len(rivals) == 0 {
			continue
		}
		// A topic may have been deleted and made again, with a disk of each left.
		finds = append(finds, slices.MaxFunc(rivals, func(a, b *find) int {
			return cmp.Or(a.era.Compare(b.era), cmp.Compare(a.written, b.written), slices.Compare(a.id[:], b.id[:]))
		}))
	}
	slices.SortFunc(finds, func(a, b *find) int { return cmp.Compare(a.name, b.name) })
	return finds
}

// gather sorts the reported copies into topics, and those by the name that they compete for.
func (pl *Planner) gather() map[string][]*find {
	byName := map[string][]*find{}
	byID := map[meta.TopicID]*find{}
	for _, r := range pl.im.Reports() {
		for _, c := range r.Copies {
			if t := pl.im.TopicByID(c.TopicID); !c.Fits() || pl.im.Deleted(c.TopicID) || t != nil && t.Name != c.Topic {
				continue
			}
			f := byID[c.TopicID]
			if c.Unheld {
				if f != nil && f.name == c.Topic {
					f.unheld[c.Index] = c
				}
				continue
			}
			if f == nil {
				f = &find{id: c.TopicID, name: c.Topic, copies: map[int32][]heldCopy{}, unheld: map[int32]meta.Copy{}}
				byID[f.id], byName[c.NameKey()] = f, append(byName[c.NameKey()], f)
			}
			if f.name != c.Topic {
				continue // Someone has renamed a directory.
			}
			if r.Era.Compare(f.era) > 0 {
				f.era = r.Era
			}
			f.written, f.copies[c.Index] = max(f.written, c.Written), append(f.copies[c.Index], heldCopy{c, r.Broker})
		}
	}
	// What the description shows was there until its era too.
	for _, t := range pl.im.Topics() {
		if f := byID[t.ID]; f != nil && pl.im.Described().Compare(f.era) > 0 {
			f.era = pl.im.Described()
		}
	}
	return byName
}

// outranksDescription reports whether a topic that the description lacks came after it.
// Otherwise it was deleted, so long ago that its tombstone has gone, while its broker was down.
func (pl *Planner) outranksDescription(f *find) bool {
	described := pl.im.Described()
	switch {
	case meta.Internal(f.name):
		return true // A restore that kept no disk leaves these out of the description.
	case f.era.Generation < described.Generation:
		return pl.im.Namesake(f.name) == nil // Such a restore never knew of it, but has served the other.
	}
	return f.era.Compare(described) > 0
}

// superseded reports whether t is known to have been deleted before f took its name. A disk
// that has seen as much as f's and still holds t leaves that in doubt.
func (pl *Planner) superseded(t *meta.Topic, f *find) bool {
	return f.era.Generation == pl.im.Described().Generation && !slices.ContainsFunc(pl.im.Reports(), func(r meta.Report) bool {
		return r.Era.Compare(f.era) >= 0 && slices.ContainsFunc(r.Copies, func(c meta.Copy) bool { return c.TopicID == t.ID })
	})
}

// adopted returns a topic that was found only on disk, with no partition yet. Its settings
// are lost, so it gets those under which no record goes.
func (pl *Planner) adopted(f *find) *meta.Topic {
	t := &meta.Topic{ID: f.id, Name: f.name, Config: map[string]string{}}
	segments := func(bytes int) { t.Config["segment.bytes"] = strconv.Itoa(max(bytes, leastSegmentBytes)) }
	switch f.name {
	case offsetsTopic:
		segments(pl.defaults.Groups.SegmentBytes)
		t.Config["compression.type"] = "producer"
	case transactionTopic:
		segments(pl.defaults.Transactions.SegmentBytes)
		t.Config["compression.type"] = "uncompressed"
		t.Config["min.insync.replicas"] = strconv.Itoa(pl.defaults.Transactions.MinISR)
		t.Config["unclean.leader.election.enable"] = "false"
	default:
		t.Config["cleanup.policy"], t.Config["retention.ms"], t.Config["retention.bytes"] = "delete", "-1", "-1"
		if f.compacted() {
			t.Config["remote.storage.enable"] = "false" // so that it can be made compacted again
		}
		return t
	}
	t.Config["cleanup.policy"], t.Config["remote.storage.enable"] = "compact", "false"
	return t
}

func (f *find) compacted() bool {
	for _, copies := range f.copies {
		if slices.ContainsFunc(copies, func(c heldCopy) bool { return c.Compacted }) {
			return true
		}
	}
	return false
}

// partitions returns how many the topic had, as far as disks and bucket tell. An internal topic's
// number decides where each id's records are. If some of its partitions are on no disk, the
// last ones may be among them, and the setting that it was made from knows better.
func (pl *Planner) partitions(f *find) int {
	n := int(slices.Max(slices.AppendSeq(slices.Collect(maps.Keys(f.copies)), maps.Keys(f.unheld)))) + 1
	if t := pl.im.TopicByID(f.id); len(f.copies) == n || t != nil && len(t.Partitions) >= n {
		return n
	}
	switch f.name {
	case offsetsTopic:
		return max(n, int(pl.defaults.Groups.Partitions))
	case transactionTopic:
		return max(n, int(pl.defaults.Transactions.Partitions))
	}
	return n
}

// former guesses where the partitions of t lay that no description shows: on as many of the
// kept brokers as any other partition, and in turn.
func (pl *Planner) former(t *meta.Topic, f *find) func(index int) []int32 {
	kept, factor := pl.im.Kept(), 0
	for _, copies := range f.copies {
		factor = max(factor, len(copies))
	}
	if len(t.Partitions) > 0 {
		factor = min(len(t.Partitions[0].Intended()), len(kept))
	}
	return func(index int) []int32 {
		first := (int(t.ID[0]) + index) % len(kept)
		return slices.Concat(kept[first:], kept[:first])[:factor]
	}
}
