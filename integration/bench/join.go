package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	joinTarget = 3 * time.Second
	joinTopic  = "join"
	joinPoll   = 5 * time.Millisecond
)

// join gives a partition on brokers 1 and 2 a third replica, again and again. Like
// cold, it has no entry for Kafka.
func (b *bench) join(t *scope) {
	f := b.firnCluster()
	f.proxy.SetLink(storeproxy.Link{}) // the uploads are not measured
	f.cluster.NewTopicOn(joinTopic, [][]int32{{1, 2}}, harness.EvictAtOnce())
	f.cluster.Offsets(joinTopic, harness.Latest)
	l, batches := filled(t, f.addr, joinTopic, b.tieredBytes)
	f.cluster.MakeCold(joinTopic)
	f.proxy.SetLink(storeproxy.S3Like())
	l.first = l.offset(batches)
	_, err := l.fill(dial(t, f.addr), b.untieredBytes)
	t.must("add to "+joinTopic, err)

	entries := []*entry{{
		load:   fmt.Sprintf("A new replica is in sync, with %s tiered and %s not", humanize.IBytes(uint64(b.tieredBytes)), humanize.IBytes(uint64(b.untieredBytes))),
		server: &f.contestant, turn: func(t *scope) sample { return b.joinTurn(t, f, l.first) },
	}}
	b.alternate(t, entries)
	f.deleteTopic(t, joinTopic)
	b.report.figures("New replica", entries, seconds)
	b.report.want(entries[0], seconds, atMost(joinTarget.Seconds()))
}

// joinTurn times from the request for the replica until the leader lists it as in sync.
func (b *bench) joinTurn(t *scope, f *firnTrio, tieredEnd int64) sample {
	c, newcomer := f.cluster, f.cluster.Broker(3)
	s := b.timed(t, &f.contestant, func() (int64, error) {
		c.Reassign(joinTopic, 0, 1, 2, newcomer.ID)
		for ctx := harness.Context(t); ctx.Err() == nil; time.Sleep(joinPoll) {
			partitions, err := c.Broker(1).Partitions(joinTopic)
			if err != nil || slices.Contains(partitions[0].ISR, newcomer.ID) {
				return 0, err
			}
		}
		return 0, fmt.Errorf("broker %d never joined the ISR", newcomer.ID)
	})

	c.ExpectEqualReplicas(joinTopic)
	if held := newcomer.LocalSegments(joinTopic, 0); len(held) == 0 || held[0] != tieredEnd {
		t.Fatalf("the new replica has segments at %v, and the bucket ends at %d", held, tieredEnd)
	}
	c.Reassign(joinTopic, 0, 1, 2)
	awaitRemoved(t, newcomer.LogDirs()[0], joinTopic)
	return s
}
