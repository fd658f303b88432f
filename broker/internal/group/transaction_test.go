package group

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/protocol/record"
)

func transactional(who Commit, producerID int64) Commit {
	who.Version, who.Transaction = 3, &coordinator.Transaction{ProducerID: producerID}
	return who
}

func (r *rig) mark(producerID int64, commit bool) {
	expect(r.t, "a marker", r.step(func(s *coordinator.Step) { s.Mark(record.Marker{ProducerID: producerID, Commit: commit}) }), nil)
}

// stable returns what a client of group g that wants stable offsets learns of partition 0 of a.
func stable(m *machine) string {
	offsets, err := m.fetch(Fetch{Group: "g", MemberEpoch: -1, Stable: true, Partitions: []Partition{{"a", 0}}})
	if err == nil && offsets[0].Unstable {
		return "unstable"
	}
	return fmt.Sprint(offsets[0].Offset)
}

// Compaction keeps a key's last record that was not aborted, so that one must count,
// in whatever order the transactions end.
func TestTheLastOffsetInTheLogThatCommitsIsTheGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type write struct {
			offset, producer int64
			pending          bool
		}
		r, writes, next := newRig(t), []write{}, int64(0)
		producers := rapid.Int64Range(0, 2)
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				w, who := write{next, producers.Draw(t, "producer"), rapid.Bool().Draw(t, "pending")}, outsider("g")
				if w.pending {
					who = transactional(who, w.producer)
				}
				expect(t, "a commit", r.tryCommit(who, r.offset("a", 0, next)), nil)
				writes, next = append(writes, w), next+1
			},
			"end": func(t *rapid.T) {
				producer, commit := producers.Draw(t, "producer"), rapid.Bool().Draw(t, "commit")
				r.mark(producer, commit)
				writes = slices.DeleteFunc(writes, func(w write) bool { return w.pending && w.producer == producer && !commit })
				for i := range writes {
					writes[i].pending = writes[i].pending && writes[i].producer != producer
				}
			},
			"delete": func(*rapid.T) {
				_ = r.deleteGroup("g") // It may not exist.
				writes = nil
			},
			"": func(t *rapid.T) {
				want := "-1"
				if slices.ContainsFunc(writes, func(w write) bool { return w.pending }) {
					want = "unstable"
				} else if len(writes) > 0 {
					want = fmt.Sprint(writes[len(writes)-1].offset)
				}
				if live, loaded := stable(r.machine), stable(r.load(r.log)); live != want || loaded != want {
					t.Fatalf("got %s live and %s after a load, want %s", live, loaded, want)
				}
			},
		})
	})
}

func TestAnOpenTransactionKeepsItsOffsetFromTheSweep(t *testing.T) {
	r := newRig(t)
	r.commitTo(outsider("g"), "a", "b")
	r.deleteTopic("a")
	r.createTopic("a")
	expect(t, "a commit", r.tryCommit(transactional(outsider("g"), 1), r.offset("a", 0, 5)), nil)
	r.pass(2 * retention)
	r.mark(1, true)
	if r.holds("after the sweep", "g", "[a]"); stable(r.machine) != "5" {
		t.Fatalf("got %s", stable(r.machine))
	}
}

func TestWhoMayCommitInATransaction(t *testing.T) {
	r := newRig(t)
	member := r.joinClassic("g", "consumer", "a") // It has no assignment yet.
	stale, stranger := member, member
	stale.Generation--
	stranger.MemberID = "other"
	for name, c := range map[string]struct {
		who  Commit
		want error
	}{
		"a member, during a rebalance":  {member, nil},
		"a producer that names nobody":  {outsider("g"), nil},
		"a member of a past generation": {stale, kerr.IllegalGeneration},
		"a stranger":                    {stranger, kerr.UnknownMemberID},
	} {
		expect(t, name, r.tryCommit(transactional(c.who, 1), r.offset("a", 0, 1)), c.want)
	}
}
