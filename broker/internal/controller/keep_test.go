package controller

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/retention"
)

// The description that these restores come from has this revision of generation 1.
const describedRevision = 100

var (
	beforeDescription = meta.Era{Generation: 1, Revision: describedRevision - 1}
	atDescription     = meta.Era{Generation: 1, Revision: describedRevision}
	afterDescription  = meta.Era{Generation: 1, Revision: describedRevision + 5}
)

// A keeper is an etcd just after a restore that keeps the disks of brokers 1, 2 and 3.
type keeper struct {
	t rapid.TB
	*metatest.Store
	planner func(*meta.Image) *Planner
	log     strings.Builder
}

func newKeeper(t rapid.TB, contents meta.Contents, overrides ...string) *keeper {
	settings := defaults(t, overrides...)
	all := []int32{1, 2, 3}
	store := metatest.Restored(meta.Restore{Brokers: all, Kept: all, DescribedGeneration: 1, DescribedRevision: describedRevision}, contents)
	return &keeper{t: t, Store: store, planner: func(im *meta.Image) *Planner { return NewPlanner(im, settings) }}
}

func (k *keeper) must(c meta.Change) {
	k.t.Helper()
	if !k.Commit(c) {
		k.t.Fatalf("the change is refused: %+v", c.Conditions)
	}
}

func (k *keeper) report(id int32, era meta.Era, copies ...meta.Copy) {
	r := meta.Report{Broker: id, Era: era, Copies: copies}
	for part := range r.Parts() {
		c, err := k.Image.Report(r, part)
		check(k.t, err)
		k.must(c)
	}
}

// join has a kept broker report and register. The first becomes the controller.
func (k *keeper) join(id int32, era meta.Era, copies ...meta.Copy) {
	k.report(id, era, copies...)
	k.Commit(k.Start(id, false).Campaign())
}

func (k *keeper) steps() []keepStep {
	steps, err := k.planner(k.Image).keepSteps()
	check(k.t, err)
	return steps
}

func (k *keeper) settle() {
	for k.Image.Keeping() {
		for _, step := range k.steps() {
			if k.must(step.Change); step.tell != nil {
				step.tell(slog.New(slog.NewTextHandler(&k.log, nil)))
			}
		}
	}
}

// summary has a line for each partition and tombstone.
func (k *keeper) summary() string {
	var lines []string
	for _, t := range k.Image.Topics() {
		for i, p := range t.Partitions {
			line := fmt.Sprintf("%s#%d-%d", t.Name, t.ID[1], i)
			if p.AwaitsKept() {
				tr := t.Transition(int32(i))
				line += fmt.Sprintf(" on %v among %v", p.Replicas, holders(&tr))
				if p.Former != nil {
					line += fmt.Sprintf(" of %v", p.Former)
				}
			}
			if p.LogStart > 0 {
				line += fmt.Sprintf(" from %d", p.LogStart)
			}
			lines = append(lines, strings.TrimSpace(line+" "+p.Pointer.Manifest))
		}
	}
	for _, t := range k.Image.Tombstones() {
		lines = append(lines, fmt.Sprintf("%s#%d deleted", t.Name, t.ID[1]))
	}
	return strings.Join(lines, "; ")
}

func topicNumber(n byte) meta.TopicID { return meta.TopicID{0, n} }

func described(name string, number byte, partitions ...meta.RestoredPartition) meta.Contents {
	return meta.Contents{Topics: []meta.RestoredTopic{{ID: topicNumber(number), Name: name, Partitions: partitions}}}
}

func formerlyOn(brokers ...int32) meta.RestoredPartition {
	return meta.RestoredPartition{Former: brokers}
}

func copyOf(name string, number byte, index int32, edits ...func(*meta.Copy)) meta.Copy {
	c := meta.Copy{Topic: name, TopicID: topicNumber(number), Index: index, End: 50, LastEpoch: 3}
	for _, edit := range edits {
		edit(&c)
	}
	return c
}

func spanning(base, end int64, epoch int32) func(*meta.Copy) {
	return func(c *meta.Copy) { c.Base, c.End, c.LastEpoch = base, end, epoch }
}

func skippingTo(epoch int32) func(*meta.Copy) { return func(c *meta.Copy) { c.NextEpoch = epoch } }

func unheld(c *meta.Copy) {
	c.Unheld, c.Start, c.Pointer = true, 5, &meta.Pointer{Manifest: "m2", End: 30}
}

func TestTheKeptDisksDecideWhatTheClusterHas(t *testing.T) {
	type disk struct {
		era    meta.Era // afterDescription if zero
		copies []meta.Copy
	}
	holding := func(copies ...meta.Copy) disk { return disk{copies: copies} }
	a, remade := copyOf("a", 1, 0), copyOf("a", 2, 0)
	uploaded := described("a", 1, meta.RestoredPartition{Former: []int32{1, 2, 3}, LogStart: 5, Pointer: meta.Pointer{Manifest: "m2", End: 30}})
	for name, c := range map[string]struct {
		contents   meta.Contents
		disks      [3]disk
		want, told string
	}{
		"as described": {
			described("a", 1, formerlyOn(3, 1, 2)), [3]disk{holding(a), holding(a), holding(a)}, "a#1-0 on [3 1 2] among [3 1 2]", "",
		},
		"on no disk": {uploaded, [3]disk{}, "a#1-0 from 5 m2", ""},
		"on fewer disks": {
			described("a", 1, formerlyOn(3, 4, 2)), [3]disk{{}, holding(a), holding(a)}, "a#1-0 on [3 2] among [3 2] of [3 4 2]", "",
		},
		"reassigned": {described("a", 1, formerlyOn(1, 2)), [3]disk{{}, holding(a), holding(a)}, "a#1-0 on [2 3] among [2 3]", "changes that"},
		"reassigned, and on fewer disks": {
			described("a", 1, formerlyOn(1, 2)), [3]disk{2: holding(a)}, "a#1-0 on [3] among [3] of [3 1]", "",
		},
		"made": {meta.Contents{}, [3]disk{1: holding(a)}, "a#1-0 on [2] among [2]", "settings are lost"},
		"grown, past a partition on no disk": {
			described("a", 1, formerlyOn(1)), [3]disk{holding(a), holding(copyOf("a", 1, 2))},
			"a#1-0 on [1] among [1]; a#1-1; a#1-2 on [2] among [2]", "",
		},
		"with a tombstone": {
			meta.Contents{Tombstones: []meta.Tombstone{{ID: a.TopicID, Name: "a"}}}, [3]disk{holding(a)}, "a#1 deleted", "",
		},
		"deleted while its broker was down": {meta.Contents{}, [3]disk{{beforeDescription, []meta.Copy{a}}}, "", ""},
		"internal, and left out by a restore that kept no disk": {
			meta.Contents{}, [3]disk{{atDescription, []meta.Copy{copyOf(transactionTopic, 1, 0)}}}, transactionTopic + "#1-0 on [1] among [1]", "",
		},
		"made again": {
			described("a", 1, formerlyOn(1)), [3]disk{{atDescription, []meta.Copy{a}}, holding(remade)},
			"a#2-0 on [2] among [2]; a#1 deleted", "made again",
		},
		"made again with '_' for '.'": {
			described("a.b", 1, formerlyOn(1)), [3]disk{holding(copyOf("a_b", 2, 0))}, "a_b#2-0 on [1] among [1]; a.b#1 deleted", "",
		},
		"made again before the description": {
			described("a", 2, formerlyOn(2)),
			[3]disk{{atDescription, []meta.Copy{copyOf("a", 1, 0, func(c *meta.Copy) { c.Written = 9 })}}, {beforeDescription, []meta.Copy{remade}}},
			"a#2-0 on [2] among [2]", "",
		},
		"made again as a broker died": {
			described("a", 2, formerlyOn(1)), [3]disk{holding(remade), holding(copyOf("a", 1, 0, func(c *meta.Copy) { c.Written = 9 }))},
			"a#1-0 on [2] among [2]", "neither served nor deleted",
		},
		"unknown to a restore that kept no disk": {
			described("a", 2, formerlyOn(2)), [3]disk{{meta.Era{Revision: 900}, []meta.Copy{a, copyOf("b", 3, 0)}}},
			"a#2-0; b#3-0 on [1] among [1]", "",
		},
		"in directories that someone has named": {
			described("a", 1, formerlyOn(1)), [3]disk{holding(copyOf("b", 1, 0), copyOf("c", 2, 100_000), copyOf("..", 3, 0))}, "a#1-0", "",
		},
		"with a log start that the bucket lacks": {
			uploaded, [3]disk{holding(a), holding(copyOf("a", 1, 0, func(c *meta.Copy) { c.Start = 42 })), holding(a)},
			"a#1-0 on [1 2 3] among [1 2 3] from 42 m2", "",
		},
		"with no record of its log start": {
			described("a", 1, formerlyOn(1, 2)), [3]disk{holding(copyOf("a", 1, 0, spanning(20, 50, 3))), holding(copyOf("a", 1, 0, spanning(10, 50, 3)))},
			"a#1-0 on [1 2] among [1 2] from 10", "oldest segment",
		},
		"with records that the bucket has lost": {
			uploaded, [3]disk{holding(a), holding(copyOf("a", 1, 0, spanning(40, 60, 3))), holding(a)},
			"a#1-0 on [1 2 3] among [2] from 5 m2", "lack records",
		},
		"with copies that the bucket has outrun, or that are damaged": {
			uploaded, [3]disk{holding(a), holding(copyOf("a", 1, 0, spanning(30, 30, 3))), holding(copyOf("a", 1, 0, spanning(0, -1, -1)))},
			"a#1-0 on [1 2 3] among [1 3] from 5 m2", "",
		},
		"with records of an epoch that a later leader skipped": {
			described("a", 1, formerlyOn(1, 2, 3)),
			[3]disk{holding(copyOf("a", 1, 0, spanning(0, 60, 4))), holding(a), holding(copyOf("a", 1, 0, skippingTo(5)))},
			"a#1-0 on [1 2 3] among [2 3]", "",
		},
		"with records of that leader": {
			described("a", 1, formerlyOn(1, 2)),
			[3]disk{holding(copyOf("a", 1, 0, spanning(0, 60, 5))), holding(copyOf("a", 1, 0, skippingTo(5)))},
			"a#1-0 on [1 2] among [1 2]", "",
		},
		"with skipped records that an unclean election brought back": {
			described("a", 1, formerlyOn(1, 2)),
			[3]disk{holding(copyOf("a", 1, 0, spanning(0, 60, 4), skippingTo(6))), holding(copyOf("a", 1, 0, skippingTo(5)))},
			"a#1-0 on [1 2] among [1 2]", "",
		},
		"made, with partitions that only the bucket has": {
			meta.Contents{}, [3]disk{holding(a, copyOf("a", 1, 1, unheld), copyOf("a", 1, 3, unheld)), holding(copyOf("a", 1, 1), copyOf("b", 2, 0, unheld))},
			"a#1-0 on [1] among [1]; a#1-1 on [2] among [2]; a#1-2; a#1-3 from 5 m2", "",
		},
		"with a manifest that was never committed": {
			uploaded, [3]disk{holding(a), holding(copyOf("a", 1, 0, spanning(0, 25, 4), func(c *meta.Copy) { c.Pointer = &meta.Pointer{Manifest: "m1", End: 10} }))},
			"a#1-0 on [1 2] among [1 2] of [1 2 3] from 5 m1", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeeper(t, c.contents)
			for i, d := range c.disks {
				k.join(int32(i+1), cmp.Or(d.era, afterDescription), d.copies...)
			}
			if k.settle(); k.summary() != c.want || !strings.Contains(k.log.String(), c.told) {
				t.Fatalf("got %q, want %q; the log should mention %q:\n%s", k.summary(), c.want, c.told, &k.log)
			}
		})
	}
}

func TestNoDefaultTakesAnAdoptedTopicsRecords(t *testing.T) {
	k := newKeeper(t, meta.Contents{}, "log.cleanup.policy=compact,delete", "log.retention.ms=1", "log.retention.bytes=1", "offsets.topic.num.partitions=5")
	k.join(1, afterDescription, copyOf("plain", 1, 0), copyOf("keyed", 2, 0, func(c *meta.Copy) { c.Compacted = true }))
	k.join(2, afterDescription, copyOf(offsetsTopic, 3, 0), copyOf(offsetsTopic, 3, 2))
	k.join(3, afterDescription, copyOf(transactionTopic, 4, 0), copyOf(transactionTopic, 4, 1))
	k.settle()

	pl := k.planner(k.Image)
	for name, partitions := range map[string]int{"plain": 1, "keyed": 1, offsetsTopic: 5, transactionTopic: 2} {
		topic := k.Image.Topic(name)
		p := pl.settings(topic).Policy
		if p.Age != retention.Unlimited || p.Bytes != retention.Unlimited || (p.Compaction != nil) != meta.Internal(name) ||
			p.Tiered != (name == "plain") || len(topic.Partitions) != partitions {
			t.Errorf("%s has %d partitions and %+v", name, len(topic.Partitions), p)
		}
		if checked, err := pl.defaults.CheckTopic(nil, topic.Config); err != nil || !maps.Equal(checked, topic.Config) {
			t.Errorf("%s has settings that a client could not give it: %v, %v", name, topic.Config, err)
		}
	}

	c, err := k.Image.Topic("keyed").Configure(map[string]string{"cleanup.policy": "compact"})
	check(t, err)
	if k.must(c); !slices.Equal(k.Image.Adopted(), []*meta.Topic{k.Image.Topic("plain")}) {
		t.Fatalf("these still lack their settings: %v", k.Image.Adopted())
	}
}

func TestNothingIsDecidedBeforeEveryKeptBrokerHasReported(t *testing.T) {
	k := newKeeper(t, described("a", 1, formerlyOn(1, 2, 3)), "unclean.leader.election.enable=true")
	a := copyOf("a", 1, 0)
	k.join(1, afterDescription, a)
	k.join(2, afterDescription, a)
	k.report(3, afterDescription, slices.Repeat([]meta.Copy{copyOf("gone", 2, 0)}, 2500)...) // Its start ends there.

	_, creating := k.Image.CreateTopic(meta.NewTopicID(), "b", [][]int32{{1}}, nil)
	_, growing := k.Image.AddPartitions(k.Image.Topic("a"), [][]int32{{1}})
	k.Expire(2)
	_, forgetting := k.Image.Unregister(2)
	for _, err := range []error{creating, growing, forgetting} {
		if !errors.Is(err, kerr.BrokerNotAvailable) {
			t.Errorf("got %v", err)
		}
	}
	if pl := k.planner(k.Image); !slices.Equal(k.Image.Awaited(), []int32{3}) || len(pl.Repairs(nil))+len(pl.Recoveries()) > 0 {
		t.Fatalf("awaited: %v; repairs: %v", k.Image.Awaited(), pl.Repairs(nil))
	}

	givingUp, err := k.Image.Unregister(3)
	check(t, err)
	k.join(3, afterDescription, a)
	if k.Commit(givingUp) {
		t.Fatal("a broker was given up after it had registered")
	}
	k.settle()
	if pl := k.planner(k.Image); len(pl.Repairs(nil))+len(pl.Recoveries()) > 0 || k.summary() != "a#1-0 on [1 2 3] among [1 2 3]" {
		t.Fatalf("broker 2 is not waited for in %s", k.summary())
	}

	k.Start(2, false)
	pl := k.planner(k.Image)
	r := pl.Recoveries()[0]
	ends := LogEnds{1: {r.ID(): {Epoch: 3, Offset: 90}}, 3: {r.ID(): {Epoch: 4, Offset: 40}}}
	if tr, _ := pl.Conclude(r, ends); tr != nil {
		t.Fatalf("broker %d is elected before broker 2 has answered", tr.Leader.ID)
	}
	ends[2] = map[meta.PartitionID]meta.LogEnd{r.ID(): {Epoch: 4, Offset: 41}}
	tr, unclean := pl.Conclude(r, ends)
	k.Transit(*tr)
	if p := k.Image.Topic("a").Partitions[0]; p.Leader.ID != 2 || unclean || p.AwaitsKept() || p.Epoch <= k.Image.Cluster.FirstEpoch() {
		t.Fatalf("elected %+v", p)
	}
}

func TestABrokerThatIsGivenUpCountsForNothing(t *testing.T) {
	k := newKeeper(t, meta.Contents{})
	k.join(1, afterDescription, copyOf("a", 1, 0))
	k.join(2, afterDescription)
	late := meta.Report{Broker: 3, Era: afterDescription, Copies: []meta.Copy{copyOf("a", 1, 0), copyOf("b", 2, 0)}}
	k.report(3, late.Era, late.Copies...)
	c, err := k.Image.Unregister(3)
	check(t, err)
	k.must(c)
	if _, err := k.Image.Report(late, 0); err == nil {
		t.Error("its report is still taken")
	}
	if k.settle(); k.summary() != "a#1-0 on [1] among [1]" || !slices.Equal(k.Image.Kept(), []int32{1, 2}) {
		t.Fatalf("got %s, with %v kept", k.summary(), k.Image.Kept())
	}
}

// Controllers come and go between any two steps, and the steps of those that went land late.
func TestTheOutcomeDoesNotDependOnWhereControllersStop(t *testing.T) {
	names := []string{"a", "a", "b.c", "b_c", offsetsTopic, offsetsTopic}
	eras := []meta.Era{{Revision: 900}, beforeDescription, atDescription, afterDescription, {Generation: 1, Revision: 2 * describedRevision}}
	rapid.Check(t, func(t *rapid.T) {
		// pick returns one of the two topics that compete for each name, or none.
		pick := func() (numbers []byte) {
			for pair := range byte(len(names) / 2) {
				if which := rapid.ByteRange(0, 2).Draw(t, "which"); which < 2 {
					numbers = append(numbers, 2*pair+which)
				}
			}
			return numbers
		}
		var contents meta.Contents
		for _, n := range pick() {
			if rapid.IntRange(0, 3).Draw(t, "fate") == 0 {
				contents.Tombstones = append(contents.Tombstones, meta.Tombstone{ID: topicNumber(n), Name: names[n]})
			} else {
				contents.Topics = append(contents.Topics, described(names[n], n, formerlyOn(1, 2), formerlyOn(4, 3)).Topics...)
			}
		}
		k := newKeeper(t, contents, "offsets.topic.num.partitions=4")
		var reported []heldCopy
		for id := int32(1); id <= 3; id++ {
			var copies []meta.Copy
			for _, n := range pick() {
				for _, index := range rapid.SliceOfNDistinct(rapid.SampledFrom([]int32{0, 1, 2, 260}), 1, 4, rapid.ID).Draw(t, "partitions") {
					c := copyOf(names[n], n, index, spanning(rapid.Int64Range(0, 2).Draw(t, "base"), rapid.Int64Range(2, 4).Draw(t, "end"), 3))
					c.Written = rapid.Int64Range(0, 2).Draw(t, "written")
					copies, reported = append(copies, c), append(reported, heldCopy{c, id})
				}
			}
			k.join(id, rapid.SampledFrom(eras).Draw(t, "era"), copies...)
		}
		calm := &keeper{t: t, Store: k.Clone(), planner: k.planner}
		calm.settle()

		var late []keepStep
		for round := 0; k.Image.Keeping(); round++ {
			if round == 100 {
				t.Fatal("it does not settle")
			}
			steps := rapid.Permutation(k.steps()).Draw(t, "order")
			done := rapid.IntRange(1, len(steps)).Draw(t, "done")
			for _, step := range steps[:done] {
				k.Commit(step.Change)
			}
			if late = append(late, steps...); rapid.Bool().Draw(t, "new controller") {
				k.must(k.Image.Resign())
				k.must(k.Image.Broker(rapid.Int32Range(1, 3).Draw(t, "controller")).Campaign())
			}
			k.Commit(rapid.SampledFrom(late).Draw(t, "late").Change)
		}
		for _, step := range late {
			if k.Commit(step.Change) {
				t.Fatal("a step lands after the last")
			}
		}
		if k.summary() != calm.summary() {
			t.Fatalf("got %s\nand undisturbed %s", k.summary(), calm.summary())
		}
		// A broker removes the log of a partition that exists and does not name it.
		for _, c := range reported {
			if topic := k.Image.TopicByID(c.TopicID); topic != nil && !slices.Contains(topic.Partitions[c.Index].Replicas, c.broker) {
				t.Fatalf("broker %d loses %s-%d in %s", c.broker, c.Topic, c.Index, k.summary())
			}
		}
	})
}
