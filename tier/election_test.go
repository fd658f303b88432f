package tier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
)

// Three replicas go through elections, crashes, wipes and outages. A committed
// record changes only by an unclean election, and not even then once the bucket
// has it. No producer's batch is taken twice, and the replicas end up equal.
func TestCommittedRecordsOutlastAnyElections(t *testing.T) {
	for seed := range seeds(8, 1000) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := newCommittee(t, seed)
				for range 400 {
					c.step()
					pass(time.Duration(c.random.Int64N(int64(4 * latency))))
					c.learn()
				}
				c.converge()
			})
		})
	}
}

// committee plays the controller and the leader's bookkeeping.
type committee struct {
	*cloud
	random  *rand.Rand
	members []*member
	leader  *member
	tiering Tiering
	// reckless allows unclean elections while there is a choice.
	reckless bool
	// discarded is set once the leader has discarded in this epoch. If that is called
	// off, it needs another before it admits anyone.
	discarded bool

	sent    []record.Batch
	written map[place]record.Batch
	// ledger holds the batch of each offset below its length that is committed.
	ledger []record.Batch
}

type place struct {
	epoch  int32
	offset int64
}

type member struct {
	*rig
	inSync bool
	epoch  int32 // the last that it was told of
	told   Tail  // to the current leader
	// suspect is set from an unclean election until the leader has vouched for it.
	suspect bool
}

func newCommittee(t *testing.T, seed uint64) *committee {
	c := &committee{
		cloud: newCloud(t), random: rand.New(rand.NewPCG(seed, 0)), tiering: Upload, reckless: seed%2 == 1,
		written: map[place]record.Batch{},
	}
	for range 3 {
		m := &member{rig: &rig{cloud: c.cloud, t: t, disk: memfs.New(), cfg: tiered, interval: intervalOf(seed)}, inSync: true}
		if m.cfg.SegmentBytes = 100 << c.random.IntN(5); seed%5 == 0 {
			m.cfg.FlushRecords = 1
		}
		t.Cleanup(m.kill)
		m.must(m.boot())
		c.members = append(c.members, m)
	}
	c.elect(c.members[0])
	return c
}

func (c *committee) step() {
	m := c.members[c.random.IntN(len(c.members))]
	switch n := c.random.IntN(200); {
	case n < 45:
		c.produce(c.leader)
	case n < 50:
		c.produce(m) // It may not know that it has been deposed.
	case n < 120:
		c.fetch(m)
	case n < 148:
		c.mirror(m)
	case n < 160:
		c.read(m)
	case n < 172:
		m.log.Evict(math.MaxInt64)
	case n < 176:
		m.roll()
	case n < 179:
		if o, err := c.leader.log.Offsets(); err == nil {
			// Whether it took effect is for the catalog to say.
			_, _ = c.leader.log.DeleteBefore(context.Background(), o.Start+c.random.Int64N(o.HighWatermark-o.Start+1))
		}
	case n < 186:
		if m.inSync || c.reckless {
			c.elect(m)
		}
	case n < 189:
		m.inSync = m == c.leader
		c.report()
	case n < 193:
		c.restart(m)
	case n < 194:
		c.tiering = []Tiering{Keep, Upload, Upload, Discard, Discard}[c.random.IntN(5)]
	case n < 197:
		c.weather(c.random)
	case n < 198:
		c.leader.update(false) // It is cut off for a moment.
	default:
		pass(time.Duration(c.random.Int64N(int64(2 * deleteDelay))))
	}
}

func (c *committee) mirror(m *member) {
	m.configure(c.tiering)
	m.update(m == c.leader)
	c.discarded = c.discarded || m == c.leader && c.tiering == Discard
	m.epoch = c.state(orders).Epoch
	c.report()
}

func (c *committee) elect(next *member) {
	next.depose()
	c.discarded = false
	if c.leader = next; !next.inSync {
		state := c.state(orders)
		c.ledger = c.ledger[:min(int64(len(c.ledger)), max(state.Start, state.Pointer.End))]
		for _, m := range c.members {
			m.inSync, m.suspect = m == next, true
		}
	}
	for _, m := range c.members {
		m.told = Tail{LocalStart: -1}
	}
	c.mirror(next)
	next.suspect = false
}

// report tells the leader how far the replicas in sync have come.
func (c *committee) report() {
	r := Replicas{End: Alone}
	for _, m := range c.members {
		if m.inSync && m != c.leader {
			r.End = min(r.End, m.told.End)
			if r.LocalStart >= 0 && (m.told.LocalStart < 0 || m.told.LocalStart > r.LocalStart) {
				r.LocalStart = m.told.LocalStart
			}
		}
	}
	c.leader.log.SetReplicas(c.state(orders).Epoch, r)
	c.learn()
}

// learn extends the ledger to the leader's high watermark.
func (c *committee) learn() {
	synctest.Wait()
	o := c.leader.log.Status()
	if o.Offline || !o.Leader {
		return
	}
	if o.End < int64(len(c.ledger)) {
		c.t.Fatalf("the leader has %+v, and %d offsets were committed", o, len(c.ledger))
	}
	for offset := int64(len(c.ledger)); offset < o.HighWatermark; offset++ {
		batch := c.written[place{c.leader.log.EpochAt(offset), offset}]
		if batch == nil && offset >= o.Start {
			c.t.Fatalf("epoch %d did not write offset %d", c.leader.log.EpochAt(offset), offset)
		}
		c.ledger = append(c.ledger, batch)
	}
}

// produce sends the only batch of a new producer, or an earlier one again.
func (c *committee) produce(m *member) {
	before, err := m.log.Offsets()
	if err != nil {
		return
	}
	id := len(c.sent)
	if id > 0 && c.random.IntN(4) == 0 {
		id -= 1 + c.random.IntN(min(id, 30))
	} else {
		c.sent = append(c.sent, batchAt(&record.Producer{ID: int64(id)}, make([]int64, 1+c.random.IntN(3))...))
	}
	batch := slices.Clone(c.sent[id])
	a, err := m.log.Append(batch, time.Now())
	if err != nil {
		return
	}
	holds := func(offset int64) bool {
		held := c.written[place{m.log.EpochAt(offset), offset}]
		return held != nil && held.ProducerID() == int64(id)
	}
	if a.Base < before.End {
		if a.Base >= before.Start && !holds(a.Base) {
			c.t.Fatalf("producer %d is told that offset %d is its own", id, a.Base)
		}
		return
	}
	for offset := c.state(orders).Start; offset < before.End; offset++ {
		if holds(offset) {
			c.t.Fatalf("the batch of producer %d is at both %d and %d", id, offset, a.Base)
		}
	}
	for offset := a.Base; offset < a.End; offset++ {
		c.written[place{a.Epoch, offset}] = batch
	}
}

func (c *committee) fetch(m *member) {
	epoch := c.state(orders).Epoch
	if m == c.leader || m.epoch != epoch || !c.leader.log.Status().Leader {
		return
	}
	tail, err := m.fetch(c.leader.rig, c.random.IntN(1500))
	if errors.Is(err, ErrDamaged) {
		if m.inSync {
			c.t.Fatalf("a replica in sync has lost records: %v", err)
		}
		m.must(m.log.Restart(epoch))
	}
	if err != nil || !tail.Settled {
		return
	}
	if !m.inSync && c.discarded && c.leader.cfg.Tiering != Discard {
		c.elect(c.leader)
		return
	}
	m.told, m.suspect = tail, false
	o := c.leader.offsets()
	keeps := c.leader.cfg.Tiering != Discard || 0 <= tail.LocalStart && tail.LocalStart <= o.Start
	m.inSync = m.inSync || keeps && tail.End >= max(o.HighWatermark, o.EpochStart)
	c.report()
}

func (c *committee) restart(m *member) {
	others := slices.DeleteFunc(slices.Clone(c.members), func(o *member) bool { return o == m || !o.inSync })
	switch n := c.random.IntN(6); {
	case n < 2:
		m.stop()
		m.disk = m.disk.AfterPowerCut(memfs.LoseAll)
	case n < 3 || len(others) == 0 && !c.reckless:
		m.kill()
	case n < 5:
		m.crash(func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(c.random.Uint64()) })
		m.inSync = false
	default:
		m.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
		m.inSync = false
	}
	m.must(m.boot())
	m.epoch = -1
	if m == c.leader {
		c.elect(append(others, m)[0])
	}
	c.report()
}

func (c *committee) read(m *member) {
	if o, err := m.log.Offsets(); err == nil && !m.suspect {
		c.check(m, o.Start+c.random.Int64N(o.HighWatermark-o.Start+1))
	}
}

// check holds a Read against the ledger, and returns the offset that follows it.
func (c *committee) check(m *member, offset int64) int64 {
	for data := m.read(offset, 1000); len(data) > 0; {
		var same bool
		if offset < int64(len(c.ledger)) {
			data, same = bytes.CutPrefix(data, c.ledger[offset])
		}
		if !same || c.ledger[offset] == nil {
			c.t.Fatalf("offset %d is not what was committed, of %d: %+v", offset, len(c.ledger), m.log.Status())
		}
		offset = c.ledger[offset].NextOffset()
	}
	return offset
}

// await has every replica fetch and evict until done holds for all of them.
func (c *committee) await(what string, done func(*member) bool) {
	for range 400 {
		for _, m := range c.members {
			c.mirror(m)
			c.fetch(m)
			m.log.Evict(math.MaxInt64)
		}
		synctest.Wait()
		if !slices.ContainsFunc(c.members, func(m *member) bool { return !done(m) }) {
			return
		}
		pass(deleteDelay / 10)
	}
	for _, m := range c.members {
		c.t.Errorf("%+v\n%s", m.log.Status(), &m.warnings)
	}
	c.t.Fatalf("the replicas are not %s", what)
}

func (c *committee) converge() {
	c.inject(nil)
	c.tiering = Upload
	c.mirror(c.leader)
	settle()
	if _, err := c.leader.log.Tail(); errors.Is(err, ErrDamaged) && c.reckless {
		// It was elected with a hole, which only an operator can give up.
		base, err := local.ActiveBase(c.leader.disk, c.leader.log.home.pathOf(orders))
		c.leader.must(err)
		c.leader.deleteBefore(base)
	}
	c.await("in sync", func(m *member) bool { return m.inSync && !m.log.Status().Offline })
	for end := c.leader.offsets().End; c.leader.offsets().End < end+10; {
		c.produce(c.leader)
	}
	end := c.leader.offsets().End
	c.await("level", func(m *member) bool { return m.log.Status().HighWatermark == end })
	c.compare()

	for _, m := range c.members {
		m.roll()
	}
	c.await("cold", func(m *member) bool { return m.log.Status().LocalStart == end })
	c.compare()
	// What a deposed leader wrote late waits for a survey, as a new leader makes.
	c.elect(c.leader)
	settle()
	pass(readFaultAge) // A failed read is reported until then, unless the same offset is read.
	for _, m := range c.members {
		c.mirror(m)
		pass(time.Second)
		if orphans, s := c.orphans(), m.log.Status(); len(orphans) > 0 || s.Err != nil {
			c.t.Fatalf("status %+v, orphans %q", s, orphans)
		}
	}
}

// compare reads every replica back.
func (c *committee) compare() {
	for _, m := range c.members {
		next := m.offsets().Start
		for waits := 0; next < int64(len(c.ledger)) && waits < 1000; waits++ {
			equal(c.t, fmt.Sprint("the epoch at ", next), m.log.EpochAt(next), c.ledger[next].LeaderEpoch())
			next = c.check(m, next)
			pass(10 * latency)
		}
		equal(c.t, "the end of what can be read", next, int64(len(c.ledger)))
	}
}
