package tier

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
)

var replay = flag.Int("seed", -1, "simulate this seed alone, and print its trace")

// A committee's calls to the bucket and the catalog are held back, dropped, left
// unanswered, or arrive after their caller has timed out, been deposed or died.
func TestSimulation(t *testing.T) {
	first, end := uint64(0), seeds(16, 1000)
	if *replay >= 0 {
		first, end = uint64(*replay), uint64(*replay)+1
	}
	events := map[string]int{}
	for seed := first; seed < end; seed++ {
		p := playSeed(t, seed, (*committee).converge)
		for event, n := range p.events {
			events[event] += n
		}
	}
	if t.Log(events); *replay >= 0 {
		return
	}
	for _, event := range []string{
		"late put", "late pointer", "late start", "late delete", "unanswered put", "unanswered pointer",
		"fenced pointer", "fenced start", "eviction", "truncation", "restart from the bucket",
		"exchange", "late exchange", "unanswered exchange", "fenced exchange",
	} {
		if events[event] == 0 {
			t.Errorf("no seed has any %s", event)
		}
	}
}

func TestASimulatedSeedAlwaysLeavesTheSameTrace(t *testing.T) {
	for seed := range seeds(2, 100) {
		first, second := playSeed(t, seed, nil).trace.String(), playSeed(t, seed, nil).trace.String()
		if first != second {
			t.Fatalf("seed %d left\n%s\nand then\n%s", seed, first, second)
		}
	}
}

// playSeed ends with finish, unless that is nil, for which calls take their usual course.
func playSeed(t *testing.T, seed uint64, finish func(*committee)) (p *post) {
	synctest.Test(t, func(t *testing.T) {
		c := newCommittee(t, seed)
		if pass(time.Second); intervalOf(seed) > 0 {
			c.leavePieces()
		}
		p = newPost(c.cloud, rand.New(rand.NewPCG(seed, 1)))
		defer func() {
			if t.Failed() || *replay >= 0 {
				t.Logf("\n%sseed %d; replay it with\n\tgo test ./tier -run='TestSimulation$' -v -seed=%[2]d", &p.trace, seed)
			}
		}()
		c.post = p
		for _, m := range c.members {
			p.read[m.link] = c.state(orders).Pointer.End
			p.adopt(m.rig)
		}
		for step := 0; step < 300 && !t.Failed(); step++ {
			i := c.random.IntN(len(c.members))
			what := c.act(c.members[i])
			p.sort()
			o, _ := c.members[i].log.Offsets()
			fmt.Fprintf(&p.trace, "member %d, process %d: %s; %+v\n", i, p.processes[c.members[i].link], what, o)
			for range c.random.IntN(6) {
				p.deliver()
			}
			c.learn()
		}
		for _, m := range c.members {
			p.countRepairs(m)
		}
		if p.flush(); finish != nil && !t.Failed() {
			finish(c)
		}
	})
	return p
}

// leavePieces fills the bucket with small segments, which every member has heard of.
// Each is told to merge them when it next sees the catalog.
func (c *committee) leavePieces() {
	for range 60 {
		c.produce(c.leader)
		for _, m := range slices.Concat(c.members, c.members) {
			c.mirror(m)
			c.fetch(m)
		}
		pass(2 * c.leader.interval)
	}
	settle()
	for _, m := range c.members {
		c.mirror(m)
		m.cfg.MergeBytes, m.cfg.MergeDelay = 640, time.Hour
	}
	pass(time.Second)
}

// act does something to a member or its leader, and says what.
func (c *committee) act(m *member) string {
	switch n := c.random.IntN(200); {
	case n < 45:
		c.produce(c.leader)
		return "its leader appends"
	case n < 55:
		for range 1 + c.random.IntN(6) { // A deposed leader may get well ahead of its successor.
			c.produce(m)
		}
		return "append"
	case n < 85:
		for _, m := range c.members {
			c.fetch(m)
			c.post.sort()
		}
		return "all fetch"
	case n < 105:
		c.fetch(m)
		return "fetch"
	case n < 135:
		c.mirror(m)
		c.checkTieredEnd(m)
		return "mirror"
	case n < 143:
		c.read(m)
		return "read"
	case n < 160:
		c.evict(m)
		c.checkLayout(m)
		return "evict"
	case n < 164:
		m.roll()
		return "roll"
	case n < 170:
		c.deleteSome(m)
		return "delete"
	case n < 176:
		if m.inSync || c.reckless {
			c.elect(m)
			c.checkTieredEnd(m)
		}
		return "stand for election"
	case n < 179:
		m.inSync = m == c.leader
		c.report()
		return "fall out of sync"
	case n < 182:
		c.post.countRepairs(m)
		c.restart(m)
		return "restart"
	case n < 183:
		c.tiering = []Tiering{Keep, Upload, Upload, Discard}[c.random.IntN(4)]
		return fmt.Sprint("tiering ", c.tiering)
	case n < 187:
		c.weather(c.random)
		return "the weather turns"
	case n < 189:
		c.leader.update(false)
		return "its leader is cut off"
	}
	pass(longestPause)
	return "time passes"
}

// evict checks rule 5.
func (c *committee) evict(m *member) {
	if !m.log.Evict(math.MaxInt64) {
		return
	}
	o := m.offsets()
	c.locked(func() {
		if c.post.events["eviction"]++; o.LocalStart > max(o.Start, c.post.read[m.link]) {
			c.t.Errorf("it evicts up to %d, and has read no committed manifest that goes past %d", o.LocalStart, c.post.read[m.link])
		}
	})
}

// checkTieredEnd checks rule 7, on a member that has just seen the catalog.
func (c *committee) checkTieredEnd(m *member) {
	o, err := m.log.Offsets()
	if pointer := c.state(orders).Pointer; err == nil && o.Start < pointer.End && pointer.End <= o.End {
		if own := m.log.EpochAt(pointer.End - 1); own != pointer.LastEpoch {
			c.t.Errorf("a log is served that has epoch %d at the tiered end, %d, where the bucket has %d", own, pointer.End, pointer.LastEpoch)
		}
	}
}

// checkLayout makes sure that retention is shown each offset once. The bytes of the
// first extent never count, as they are the first to go.
func (c *committee) checkLayout(m *member) {
	layout := m.log.Layout()
	extents := slices.Concat(layout.Cold, layout.Local)
	for i := 1; i <= len(layout.Cold) && !m.suspect && i < len(extents); i++ {
		e, bytes := extents[i], int64(0)
		if e.Base < extents[i-1].End {
			c.t.Errorf("retention is shown offsets twice: %+v", layout)
		}
		if i == len(layout.Cold) || e.End > int64(len(c.ledger)) || slices.ContainsFunc(c.ledger[e.Base:e.End], func(b record.Batch) bool { return b == nil }) {
			continue
		}
		for offset := e.Base; offset < e.End; offset = c.ledger[offset].NextOffset() {
			bytes += int64(len(c.ledger[offset]))
		}
		if e.Bytes > bytes {
			c.t.Errorf("retention is shown %+v, which holds %d bytes", e, bytes)
		}
	}
}

// deleteSome checks rule 6. The leader may be one that has been deposed.
func (c *committee) deleteSome(m *member) {
	if !m.log.Status().Leader {
		m = c.leader
	}
	if o, err := m.log.Offsets(); err == nil {
		before, offset := c.state(orders).Start, min(o.Start+c.random.Int64N(30), o.End)
		_, _ = m.log.DeleteBefore(context.Background(), offset)
		start := c.state(orders).Start
		if o, _ = m.log.Offsets(); o.Start > start || start > max(before, int64(len(c.ledger))) {
			c.t.Errorf("the log starts at %d, and at %d in the catalog, with %d offsets committed", o.Start, start, len(c.ledger))
		}
	}
}

func (p *post) countRepairs(m *member) {
	p.locked(func() {
		p.events["truncation"] += int(m.engine.truncations.Load())
		p.events["restart from the bucket"] += int(m.engine.restarts.Load())
	})
}
