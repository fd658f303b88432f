package group

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/coordinator"
)

func TestAnyHistoryLoadsBackWhetherCompactedOrNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{rig: newRig(t), members: map[string]Commit{}}
		t.Repeat(rapid.StateMachineActions(h))
	})
}

// A history's exported methods are what may happen next.
type history struct {
	rig     *rig
	members map[string]Commit // by group; each has at most one
}

var (
	anyGroup = rapid.SampledFrom([]string{"g", "h"})
	anyTopic = rapid.SampledFrom([]string{"a", "b"})
)

func (h *history) Commit(t *rapid.T) {
	r, id := h.rig, anyGroup.Draw(t, "group")
	who, ok := h.members[id]
	if !ok {
		who = outsider(id)
	}
	who.RetentionMillis = rapid.SampledFrom([]int64{Default, Default, 1, 3 * retention.Milliseconds()}).Draw(t, "retention")
	o := r.offset(anyTopic.Draw(t, "topic"), rapid.Int32Range(0, 1).Draw(t, "partition"), rapid.Int64().Draw(t, "offset"))
	o.LeaderEpoch, o.Metadata = rapid.Int32Range(-1, 9).Draw(t, "epoch"), rapid.StringN(0, 3, -1).Draw(t, "metadata")
	fetch := func() Offset {
		got, err := r.fetch(Fetch{Group: id, MemberEpoch: -1, Partitions: []Partition{o.Partition}})
		expect(t, "a fetch", err, nil)
		got[0].Committed, got[0].Expires = Default, 0
		return got[0]
	}
	want := fetch()
	h.riskRefusal(t, func() {
		if r.tryCommit(who, o) == nil {
			want = o
		}
	})
	if got := fetch(); got != want {
		t.Fatalf("fetched %v, want %v", got, want)
	}
}

func (h *history) riskRefusal(t *rapid.T, do func()) {
	h.rig.refusal = rapid.SampledFrom([]error{nil, nil, nil, errRefusedWrite}).Draw(t, "refusal")
	do()
	h.rig.refusal = nil
}

func (h *history) JoinOrLeave(t *rapid.T) {
	id := anyGroup.Draw(t, "group")
	switch who, ok := h.members[id]; {
	case ok:
		h.rig.leave(who)
		delete(h.members, id)
	case rapid.Bool().Draw(t, "classic"):
		h.members[id] = h.rig.classicMember(id, "consumer", anyTopic.Draw(t, "topic"))
	default:
		h.riskRefusal(t, func() {
			if who, err := h.rig.consumerMember(id, anyTopic.Draw(t, "topic")); err == nil {
				h.members[id] = who
			}
		})
	}
}

func (h *history) DeleteGroup(t *rapid.T) {
	h.riskRefusal(t, func() { _ = h.rig.deleteGroup(anyGroup.Draw(t, "group")) })
}

func (h *history) DeleteOffset(t *rapid.T) {
	h.riskRefusal(t, func() {
		_, _ = h.rig.deleteOffsetsOf(anyGroup.Draw(t, "group"), Partition{anyTopic.Draw(t, "topic"), 0})
	})
}

func (h *history) ReplaceTopic(t *rapid.T) {
	topic := anyTopic.Draw(t, "topic")
	h.rig.deleteTopic(topic)
	h.rig.createTopic(topic)
	h.rig.beginSweep()
}

func (h *history) Wait(t *rapid.T) {
	h.riskRefusal(t, func() { h.rig.pass(time.Duration(rapid.IntRange(0, 12).Draw(t, "hours")) * time.Hour) })
	h.rig.pass(0)
}

func (h *history) FailOver(t *rapid.T) {
	h.rig.log = compact(t, h.rig.log)
	h.rig.machine = h.rig.load(h.rig.log)
}

func (h *history) Check(t *rapid.T) {
	r := h.rig
	for what, log := range map[string][]coordinator.Record{"its log": r.log, "its compacted log": compact(t, r.log)} {
		if live, loaded := describe(r.machine), describe(r.load(log)); live != loaded {
			t.Fatalf("the machine holds\n%s\nand %s\n%s", live, what, loaded)
		}
	}
}

// compact cleans some prefix of a log, with or without its tombstones.
func compact(t *rapid.T, log []coordinator.Record) (kept []coordinator.Record) {
	end, keepTombstones := rapid.IntRange(0, len(log)).Draw(t, "cleaned"), rapid.Bool().Draw(t, "tombstones")
	last := map[string]int{}
	for i, r := range log[:end] {
		last[string(r.Key)] = i
	}
	for i, r := range log[:end] {
		if last[string(r.Key)] == i && (r.Value != nil || keepTombstones) {
			kept = append(kept, r)
		}
	}
	return append(kept, log[end:]...)
}

// describe leaves out the groups that are only listed, of which nothing is stored.
func describe(m *machine) string {
	var text strings.Builder
	for _, id := range slices.Sorted(maps.Keys(m.groups)) {
		g := m.groups[id]
		if p := g.members; p.kind != nil {
			fmt.Fprintln(&text, g.listing(), p.Generation(), p.EmptySince().UnixMilli(), g.subscribes("a"), g.subscribes("b"))
		}
		if len(g.offsets) > 0 {
			fmt.Fprintln(&text, id, g.offsets)
		}
	}
	return text.String()
}
