package tier

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

// bucketBatches visits what a restore would find, and returns its manifest.
func (r *rig) bucketBatches(visit func(batch record.Batch, aborted bool)) *manifest.Manifest {
	r.t.Helper()
	var objects map[string][]byte
	var name string
	r.locked(func() { objects, name = maps.Clone(r.objects), r.states[orders].Pointer.Manifest })
	if name == "" {
		return new(manifest.Manifest)
	}
	dir := r.log.objects
	m, err := manifest.Decode(name, objects[dir+name])
	r.must(err)
	pages := func(page manifest.Entry) (manifest.Entries, error) {
		return manifest.DecodePage(page.Name, page, objects[dir+page.Name])
	}
	for e, err := range m.Entries.Segments(0, pages) {
		r.must(err)
		meta, err := manifest.DecodeMeta(e.Name, e, objects[dir+e.Meta()])
		r.must(err)
		for batch := range segment.Batches(objects[dir+e.Log()]) {
			visit(batch, batch.Transactional() && meta.Aborts.Has(batch.ProducerID(), batch.BaseOffset()))
		}
	}
	return m
}

// wanderer is a read_committed consumer that reads from the log start, at any replica.
type wanderer struct {
	since         time.Time
	start, offset int64
	records       []*kgo.Record
}

func (w *wanderer) read(r *rig, maxBytes int) {
	f, err := r.log.ReadStable(w.offset, maxBytes, true)
	if err != nil {
		return // That replica is offline, or behind.
	}
	data, err := f.Records.AppendTo(nil)
	f.Records.Release()
	r.must(err)
	aborted := map[int64]bool{}
	for b := range segment.Batches(data) {
		for ; len(f.Aborted) > 0 && f.Aborted[0].First < b.NextOffset(); f.Aborted = f.Aborted[1:] {
			aborted[f.Aborted[0].ProducerID] = true
		}
		if marker, ok := b.Marker(); ok && !marker.Commit {
			delete(aborted, b.ProducerID())
		} else if !aborted[b.ProducerID()] {
			records, _ := r.decode(b, w.offset)
			w.records = append(w.records, records...)
		}
		w.offset = b.NextOffset()
	}
}

// coldTrio is three replicas of a log that is compacted in the bucket, while all else goes on.
type coldTrio struct {
	trio
	cleaners  sync.WaitGroup
	wanderers [3]wanderer
	// rewinds allows for disks that are brought back from a copy. No consumer is promised
	// anything that moves between those and the others.
	rewinds bool
	// whole is the offset from which the bucket is an exact prefix: uploads of a log that
	// was compacted on disk are not, until they are past that.
	whole   int64
	checked Pointer
	graced  int64
	seen    map[string]int
}

func (c *coldTrio) leader() *rig { return c.replicas[0] }

// expect compares what was read of [from, to) with what was committed there.
func (c *coldTrio) expect(who string, got []*kgo.Record, from, to int64) {
	r := c.leader()
	r.t.Helper()
	committed, _ := r.visible(from)
	var want []*kgo.Record
	for _, batch := range r.batches {
		if _, found := slices.BinarySearch(committed, batch.BaseOffset()); found && batch.BaseOffset() < to {
			records, _ := r.decode(batch, from)
			want = append(want, records...)
		}
	}
	for _, one := range got {
		i, found := slices.BinarySearchFunc(want, one.Offset, func(w *kgo.Record, offset int64) int { return int(w.Offset - offset) })
		if !found || string(one.Key) != string(want[i].Key) || string(one.Value) != string(want[i].Value) {
			r.t.Fatalf("%s has a record at offset %d that was never committed", who, one.Offset)
		}
	}
	if got, want := liveKeys(got), liveKeys(want); !maps.Equal(got, want) {
		r.t.Fatalf("%s has the keys of [%d, %d) at %v, want %v", who, from, to, got, want)
	}
}

func (c *coldTrio) checkBucket() {
	r := c.leader()
	state := r.state(orders)
	if state.Pointer == c.checked || state.Pointer.End < c.whole {
		return
	}
	c.checked = state.Pointer
	var got []*kgo.Record
	m := r.bucketBatches(func(batch record.Batch, aborted bool) {
		if !aborted {
			records, _ := r.decode(batch, state.Start)
			got = append(got, records...)
		}
	})
	c.expect("the bucket", got, state.Start, m.End)
	if graced := m.Compaction.Graced(); graced > c.graced && !c.rewinds {
		c.graced = graced
		c.checkGrace(got, state.Start)
	}
	if m.Compaction.Purged > 0 {
		c.seen["tombstones were dropped"]++
	}
	if r.engine.Stats().BucketMends > 0 {
		c.seen["a segment was mended"]++
	}
	if slices.ContainsFunc(m.Entries, func(e manifest.Entry) bool { return e.Merges > 0 }) {
		c.seen["segments were merged"]++
	}
	if slices.ContainsFunc(m.Entries, func(e manifest.Entry) bool { return e.Keys != "" }) {
		c.seen["a segment had a key list"]++
	}
}

// checkGrace fails if a replica still serves a value of a key whose tombstone's grace has begun.
func (c *coldTrio) checkGrace(bucket []*kgo.Record, start int64) {
	deleted := map[string]bool{}
	for _, one := range bucket {
		deleted[string(one.Key)] = one.Value == nil && one.Offset < c.graced
	}
	for _, r := range c.replicas {
		w := wanderer{offset: start}
		for range 50 {
			if w.read(r, 1<<20); w.offset < c.graced {
				pass(5 * latency)
			}
		}
		for _, one := range w.records {
			if one.Value != nil && one.Offset < c.graced && deleted[string(one.Key)] {
				r.t.Fatalf("the grace below %d has begun, and a replica serves key %q at offset %d", c.graced, one.Key, one.Offset)
			}
		}
	}
}

// wander has a consumer read on, and checks it if it gets to the end within the grace.
func (c *coldTrio) wander(w *wanderer, r *rig) {
	start := c.leader().state(orders).Start
	if w.start != start || time.Since(w.since) >= grace {
		*w = wanderer{since: time.Now(), start: start, offset: start}
	}
	for range 1 + c.random.IntN(12) {
		w.read(r, 50<<c.random.IntN(6))
		pass(5 * latency)
	}
	if _, stable := c.leader().visible(start); w.offset >= stable && time.Since(w.since) < grace {
		c.expect("a consumer", w.records, start, w.offset)
		c.seen["a consumer got to the end"]++
		*w = wanderer{}
	}
}

// checkReplica reads all of one replica.
func (c *coldTrio) checkReplica(r *rig) {
	start := r.state(orders).Start
	w := wanderer{offset: start}
	for _, stable := c.leader().visible(start); w.offset < stable; {
		at := w.offset
		for waits := 0; w.offset == at; waits++ {
			if w.read(r, 1000); waits > 1000 {
				r.t.Fatalf("offset %d does not come: %+v", at, r.log.Status())
			}
			pass(10 * latency)
		}
	}
	c.expect("a replica", w.records, start, w.offset)
}

func (c *coldTrio) write() {
	r, id := c.leader(), 10+c.random.Int64N(2)
	switch n := c.random.IntN(10); {
	case n < 2:
		r.append(keyed(id, string(rune('a'+c.random.IntN(c.keys)))))
	case n < 5:
		r.mark(record.Marker{ProducerID: id, Commit: n > 2})
	default:
		r.append(c.next(record.Codec(c.random.IntN(5))))
	}
}

// startCleaning leaves a compaction running, for the next steps to meet.
func (c *coldTrio) startCleaning(r *rig) {
	log, job := r.log, r.cleaning()
	if r.cfg.Tiering == Upload {
		job = r.coldCleaning()
	}
	job.TombstoneAge, job.Waste = grace, []float64{0, 0.4, 0.9}[c.random.IntN(3)]
	job.KeyBytes = []int64{100, 300, 1 << 20}[c.random.IntN(3)]
	c.cleaners.Go(func() { _ = log.Compact(context.Background(), job) })
	pass(time.Duration(c.random.IntN(300)) * latency)
}

// startRepair has the leader replace a segment in the bucket from its disk, as if that were lost.
func (c *coldTrio) startRepair() {
	log := c.leader().log
	m := log.view().manifest
	if m == nil || len(m.Entries) == 0 {
		return
	}
	e := m.Entries[len(m.Entries)-1-c.random.IntN(min(4, len(m.Entries)))]
	key := log.objects + []string{e.Log(), e.Meta()}[c.random.IntN(2)]
	c.cleaners.Go(func() { _ = log.mendObject(&remote.Finding{Entry: e, Key: key, From: e.Base, To: e.End}) })
	pass(time.Duration(c.random.IntN(100)) * latency)
}

// flaky fails some calls, or loses their answers.
func flaky(seed uint64) fault {
	random := rand.New(rand.NewPCG(seed, 4))
	return func(op, _ string) error {
		if op == "start" || random.IntN(6) > 0 {
			return nil
		}
		return []error{errDown, errLost}[random.IntN(2)]
	}
}

// catchUp keeps a follower's mirror up with the compactions, which sweep what it last heard of.
func (c *coldTrio) catchUp(follower *rig) {
	for range 3000 {
		c.fetch(follower)
		if tail, err := follower.log.Tail(); err == nil && tail.End == c.leader().end() {
			break
		}
		pass(10 * latency)
	}
	follower.catchUp(c.leader())
}

func (c *coldTrio) handOver(i int) {
	last, next := c.leader(), c.replicas[i]
	last.inject(nil)
	c.catchUp(next)
	next.depose()
	pass(time.Duration(c.random.IntN(50)) * latency) // The last goes on for a while, unaware.
	next.mirror()
	last.update(false)
	c.replicas[0], c.replicas[i], c.reported = next, last, map[*rig]int64{}
	for _, err := next.log.Offsets(); err != nil; _, err = next.log.Offsets() {
		breathe()
	}
	next.replicated(Alone)
	c.checkReplica(next)
	c.verifyState(next)
}

func (c *coldTrio) configure(compact bool, tiering Tiering) {
	for _, r := range c.replicas {
		r.cfg.Compact = compact
		r.configure(tiering)
	}
}

func (c *coldTrio) step() {
	leader, i := c.leader(), 1+c.random.IntN(2)
	follower, anyone := c.replicas[i], c.replicas[c.random.IntN(3)]
	switch n := c.random.IntN(200); {
	case n < 50:
		c.write()
	case n < 55:
		c.startRepair()
	case n < 90:
		c.fetch(follower)
		pass(10 * latency)
		c.fetch(follower)
	case n < 100:
		anyone.roll()
	case n < 125:
		anyone.evictStale()
	case n < 127:
		anyone.log.Evict(c.random.Int64N(1 + leader.end()))
	case n < 152 && leader.cfg.Tiering == Upload:
		c.startCleaning(leader)
	case n < 152:
		c.startCleaning(anyone)
	case n < 160:
		pass(grace / 2)
	case n < 185 && !c.rewinds:
		c.wander(&c.wanderers[c.random.IntN(3)], anyone)
	case n < 185:
		c.rewind(follower)
	case n < 188:
		c.handOver(i)
	case n < 189:
		leader.inject(flaky(c.random.Uint64()))
	case n < 194:
		leader.inject(nil)
	case n < 196:
		c.restart(follower, func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(c.random.Uint64()) })
	case n < 197:
		c.restart(follower, func(*memfs.FS) *memfs.FS { return memfs.New() })
	case n < 199:
		c.configure(c.random.IntN(4) > 0, leader.cfg.Tiering)
	default:
		_, err := leader.log.DeleteBefore(context.Background(), c.random.Int64N(1+leader.state(orders).Pointer.End/2))
		leader.must(err)
	}
	c.checkBucket()
}

func (c *coldTrio) rewind(follower *rig) {
	switch backup := c.backups[follower]; {
	case backup == nil:
		synctest.Wait()
		c.backups[follower] = follower.disk.AfterKill()
	case c.random.IntN(8) == 0:
		c.restart(follower, func(*memfs.FS) *memfs.FS { return backup })
		delete(c.backups, follower)
	}
}

// finish lets all settle, and then nothing but the latest values may be left.
func (c *coldTrio) finish() {
	leader := c.leader()
	leader.inject(nil)
	c.configure(true, Upload)
	c.cleaners.Wait()
	for id := range int64(2) {
		leader.mark(record.Marker{ProducerID: 10 + id})
	}
	leader.append(c.next(record.None))
	leader.roll()
	settle()
	for range 3 {
		leader.clean()
		for _, r := range c.replicas[1:] {
			c.catchUp(r)
			breathe()
			r.evictStale()
			c.fetch(r)
		}
		pass(grace)
	}
	c.checkBucket()
	for _, r := range c.replicas {
		r.update(r == leader)
		breathe()
		c.checkReplica(r)
		if slices.ContainsFunc(r.consume(r.offsets().Start), func(one *kgo.Record) bool { return one.Value == nil }) {
			r.t.Fatalf("a tombstone is left: %+v", r.log.view().manifest.Compaction)
		}
	}
	settle()
	equal(leader.t, "spools", len(leader.files(logDirPath, ".deleted")), 0)
}

func TestNeitherTierOfAnyReplicaBringsADeletedKeyBack(t *testing.T) {
	seen, histories := map[string]int{}, compactionSeeds(9, 150)
	for seed := range histories {
		cfg := tieredCompacted
		if cfg.SegmentBytes = 300 << (seed % 4); seed%3 == 1 {
			cfg.Tiering = Keep // It is compacted on disk at first.
		}
		cfg.MergeBytes, cfg.MergeDelay = cfg.SegmentBytes, time.Hour
		simulate(t, cfg, func(t *testing.T, r *rig) {
			if seed%5 >= 3 {
				r.uploadEvery(time.Second)
			}
			c := coldTrio{rewinds: seed%3 == 2, seen: seen, trio: trio{
				writer: newWriter(seed), replicas: [3]*rig{r, r.peer(), r.peer()}, reported: map[*rig]int64{}, backups: map[*rig]*memfs.FS{},
			}}
			defer func() {
				for _, r := range c.replicas {
					r.kill()
				}
				if c.cleaners.Wait(); t.Failed() {
					t.Logf("seed %d", seed)
				}
			}()
			for n := range 450 {
				if c.step(); n == 150 && cfg.Tiering == Keep {
					c.whole, c.wanderers = c.leader().end(), [3]wanderer{}
					c.configure(true, Upload)
				}
			}
			c.finish()
		})
	}
	events := []string{"tombstones were dropped", "a segment had a key list", "a segment was mended", "a consumer got to the end"}
	if histories > 100 { // A compaction mostly comes first.
		events = append(events, "segments were merged")
	}
	for _, event := range events {
		if seen[event] == 0 {
			t.Error("in no history", event)
		}
	}
	t.Log(seen)
}
