//go:build linux

package torture

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/history"
)

// finish requires that the cluster recovers unaided, and checks what is left.
func (r *run) finish() {
	r.logf("the faults are over")
	r.calm.Store(true)
	for _, n := range r.nodes {
		n.AwaitReady()
	}
	r.awaitProgress()
	for _, t := range r.topics {
		t.crew.stop()
	}
	for _, t := range r.topics {
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			t.crew.dismiss()
		}()
		select {
		case <-stopped:
		case <-time.After(harness.Patience):
			r.t.Fatalf("the clients of %s are still owed answers", t.name)
		}
	}
	r.logf("the clients have stopped")
	// What the history shows is the likeliest cause of any other trouble.
	defer func() {
		if err := history.Check(r.logs); err != nil {
			r.t.Error(err)
		}
	}()

	r.awaitRest()
	for _, name := range slices.Sorted(maps.Keys(r.topics)) {
		t := r.topics[name]
		if t.tiered() {
			r.ExpectEqualReplicas(name)
		}
		for index := range t.partitions {
			r.readToTheEnd(t, index)
		}
	}
	r.logf("all is read")
	r.expectRewrites()
	harness.Eventually(r.t, "the disks are back at their targets", r.disksAtTarget)
	harness.Eventually(r.t, "the bucket has no orphan", r.bucketTidy)
	r.Stop()
	for _, n := range r.nodes {
		n.expectNoDamage(r.t)
	}
	r.logf("%s", &r.tally)
}

// awaitProgress waits until every client has had a success since the last fault.
func (r *run) awaitProgress() {
	before := map[*worker]int64{}
	for _, t := range r.topics {
		for _, w := range t.crew.workers {
			before[w] = w.steps.Load()
		}
	}
	harness.Eventually(r.t, "every client goes on", func() (err error) {
		if r.t.Failed() {
			r.t.FailNow()
		}
		for w, steps := range before {
			if w.steps.Load() == steps {
				err = errors.Join(err, fmt.Errorf("%s is stuck", w.name))
			}
		}
		return err
	})
}

// awaitRest waits until all replicas are in sync, no transaction is open, and all
// that can be compacted is.
func (r *run) awaitRest() {
	r.awaitZero("firn_cluster_reassignments")
	for name := range r.topics {
		r.AwaitInSync(name)
		r.AwaitStable(name)
	}
	r.awaitZero("firn_compaction_dirty_bytes")
	// Only a leader counts what is dirty in the bucket. Until every replica has evicted its own
	// copy, a final pass could get a value from there and then be too late for its tombstone.
	for name, t := range r.topics {
		if t.compacted() && t.tiered() {
			r.AwaitCold(name)
		}
	}
}

func (r *run) awaitZero(metric string) {
	harness.Eventually(r.t, metric+" is 0", func() error {
		if sum := r.Metric(metric); sum > 0 {
			return fmt.Errorf("the brokers' sum is %v", sum)
		}
		return nil
	})
}

// readToTheEnd reads a partition from its leader, at both isolation levels, and from
// each follower as far as that has it on disk. The replicas of a compacted one are read
// whole: they may differ, but not in the latest value of a key.
func (r *run) readToTheEnd(t *topic, index int32) {
	harness.Eventually(r.t, fmt.Sprintf("%s-%d is read to its end", t.name, index), func() error {
		described, err := describe(harness.Context(r.t), r.admin.next(), t.name)
		if err != nil {
			return err
		}
		p := described.Partitions[index]
		if p.Leader < 0 {
			return errors.New("it has no leader")
		}
		leader := r.replica(r.admin, t, p, p.Leader)
		places, err := leader.mark(harness.Context(r.t))
		if err != nil {
			return err
		}
		start, end := places[history.Start], places[history.End]
		if _, err := r.drain(leader, false, start, end); err != nil {
			return err
		}
		want, err := r.drain(leader, true, start, end)
		if err != nil {
			return err
		}
		return r.compareFollowers(t, p, start, end, want)
	})
}

func (r *run) compareFollowers(t *topic, p kmsg.MetadataResponseTopicPartition, start, end int64, want map[string]string) error {
	for _, id := range p.Replicas {
		follower := r.replica(r.admin, t, p, id)
		local := follower.LocalSegments(t.name, p.Partition)
		if id == p.Leader || len(local) == 0 {
			continue
		}
		from := max(start, local[0])
		if t.compacted() {
			from = start // A key's latest value may be in either tier.
		}
		got, err := r.drain(follower, true, from, end)
		if err != nil {
			return err
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("broker %d has other values, for %d keys, than its leader, for %d", id, len(got), len(want))
		}
	}
	return nil
}

func (t *topic) compacted() bool { return t.settings["cleanup.policy"] == "compact" }

func (t *topic) tiered() bool { return !t.compacted() || t.settings["remote.storage.enable"] == "true" }

// drain makes a final pass. Of a compacted topic it returns each key's latest value.
func (r *run) drain(source replica, isolated bool, from, end int64) (map[string]string, error) {
	log, latest := source.topic.logs[source.index], map[string]string{}
	if source.topic.internal() {
		log = new(history.Log) // No client has sent its records.
	}
	pass := log.Begin(history.Pass{Reader: fmt.Sprint("the last reader of broker ", source.ID), Isolated: isolated, From: from})
	for idle := 0; pass.To < end; {
		before := pass.To
		records, err := source.fetch(r.t.Context(), pass, 1<<20)
		if errors.Is(err, errUnsound) {
			r.t.Fatal(err)
		}
		if idle++; pass.To > before {
			idle = 0
		}
		if err != nil || idle > 20 {
			return nil, errors.Join(fmt.Errorf("broker %d stops at offset %d of %d", source.ID, pass.To, end), err)
		}
		if source.topic.compacted() {
			apply(latest, records)
		}
	}
	pass.Final = true
	return latest, nil
}

func apply(latest map[string]string, records []*kgo.Record) {
	for _, r := range records {
		if latest[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(latest, string(r.Key))
		}
	}
}
