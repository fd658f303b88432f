package tier

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

// promise is what a log must hold after a power cut: a prefix of batches that reaches safe.
type promise struct {
	batches *[]record.Batch // read once the scene is over
	safe    int64
}

// moment is a broker's world just before a write to its disk.
type moment struct {
	name  string
	disk  *memfs.FS // with its unsynced writes still undecided
	cloud *cloud
	promise
}

func (c *cloud) clone() *cloud {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &cloud{
		t: c.t, calls: map[string]int{}, objects: maps.Clone(c.objects), states: maps.Clone(c.states), dirs: maps.Clone(c.dirs),
		used: maps.Clone(c.used), lost: maps.Clone(c.lost), listed: maps.Clone(c.listed), unlisted: maps.Clone(c.unlisted),
		stored: maps.Clone(c.stored),
	}
}

// film records a moment before each write to a rig's disk.
type film struct {
	mu sync.Mutex
	promise
	moments []moment
}

func (f *film) promised(p promise) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.promise = p
}

// shoot films r through act, and after it.
func (f *film) shoot(r *rig, act func()) {
	disk := r.disk
	take := func(name string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.moments = append(f.moments, moment{name, disk.AfterKill(), r.clone(), f.promise})
	}
	disk.Intercept(func(op memfs.Op) error {
		if op.Mutates() {
			take(fmt.Sprintf("before %s %s", op.Kind, op.Path))
		}
		return nil
	})
	act()
	synctest.Wait()
	disk.Intercept(nil)
	take("at the end")
}

// stage is a scene that is being played.
type stage struct {
	film
	*writer
	leader, follower *rig
}

// A scene is something that a log does, through which the power may fail.
type scene struct {
	cfg LogConfig
	// follows has the follower lose its power, and not the leader.
	follows bool
	// stale is set if it could not be elected afterwards.
	stale     bool
	set, play func(*stage)
}

func TestAPowerCutAtEveryWriteAndAgainInTheRecovery(t *testing.T) {
	for name, sc := range scenes {
		for seed := range seeds(1, 2) {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				t.Parallel()
				simulatePair(t, sc.cfg, func(t *testing.T, leader, follower *rig) {
					s, victim := &stage{writer: newWriter(seed), leader: leader, follower: follower}, leader
					if s.batches = &leader.batches; sc.follows {
						victim = follower
					}
					sc.set(s)
					synctest.Wait()
					s.shoot(victim, func() { sc.play(s) })
					if len(s.moments) < 5 {
						t.Fatalf("the scene has only %d writes", len(s.moments)-1)
					}
					s.cutAtEach(sc, victim)
				})
			})
		}
	}
}

// remains are the ways in which a moment can end. In the last, unsynced writes and
// names are each kept, lost or torn.
var remains = []func(disk *memfs.FS, luck uint64) *memfs.FS{
	func(disk *memfs.FS, _ uint64) *memfs.FS { return loseAll(disk) },
	func(disk *memfs.FS, _ uint64) *memfs.FS { return disk.AfterKill() },
	(*memfs.FS).AfterPowerCut,
}

// cutAtEach recovers from each moment, and again from the moments of that recovery. The
// short form takes the ways to end one in turns, and has a few second cuts.
func (s *stage) cutAtEach(sc scene, victim *rig) {
	full := seeds(0, 1) == 1
	for i, first := range s.moments {
		for way, end := range remains {
			last := i == len(s.moments)-1
			if !full && !last && way != []int{0, 2, 1, 2}[i%4] {
				continue
			}
			luck := s.random.Uint64()
			cut := moment{fmt.Sprintf("%s (way %d, luck %d)", first.name, way, luck), end(first.disk, luck), first.cloud, first.promise}
			again := s.recover(sc, victim, cut)
			if !full && i%4 != 2 {
				continue
			}
			if !full || way != i%len(remains) {
				again = again[s.random.IntN(len(again)):][:1]
			}
			for _, second := range again {
				luck := s.random.Uint64()
				second.name, second.disk = fmt.Sprintf("%s, and %s (luck %d)", cut.name, second.name, luck), second.disk.AfterPowerCut(luck)
				s.recover(sc, victim, second)
			}
		}
	}
}

// recover starts a broker from a moment and checks it. It returns the moments of its recovery.
func (s *stage) recover(sc scene, victim *rig, m moment) []moment {
	t, recovery := victim.t, film{promise: m.promise}
	r := &rig{cloud: s.leader.cloud, t: t, disk: m.disk, cfg: victim.cfg, interval: victim.interval}
	if !sc.stale {
		r.cloud = m.cloud.clone()
	}
	defer func() {
		if r.kill(); t.Failed() {
			t.Logf("after a power cut %s; the log says: %s", m.name, &r.warnings)
		}
	}()
	recovery.shoot(r, func() {
		r.must(r.boot())
		for began := time.Now(); r.log.Status().Offline && time.Since(began) < longestPause; {
			pass(10 * latency)
		}
	})
	if r.log.Damaged() {
		t.Fatalf("it is damaged: %+v", r.log.Status())
	}
	if sc.stale {
		r.catchUp(s.leader)
		_, err := r.fetch(s.leader, 0) // for the high watermark
		r.must(err)
		r.verifyCompacted()
	} else {
		r.carryOn(m.promise)
	}
	equal(t, "files left over", len(r.files(ordersDir, ".swap"))+len(r.files(logDirPath, ".deleted")), 0)
	return recovery.moments
}

// carryOn elects r, holds it to a promise, and has its producers send again what it lost.
func (r *rig) carryOn(p promise) {
	r.t.Helper()
	state, all := r.state(orders), *p.batches
	r.elect()
	if synctest.Wait(); r.log.Status().Offline {
		settle()
	}
	end, most := r.offsets().End, all[len(all)-1].NextOffset()
	if r.engine.Identity().CleanStart != 0 {
		p.safe = most
	}
	if end < max(p.safe, state.Pointer.End) || end > most {
		r.t.Fatalf("the log ends at %d; it was promised up to %d and written up to %d, with %+v", end, p.safe, most, state)
	}
	kept := writer{last: map[int64]record.Batch{}}
	for _, batch := range all {
		if batch.BaseOffset() < end {
			if r.batches = append(r.batches, batch); batch.ProducerID() >= 0 {
				kept.last[batch.ProducerID()] = batch
			}
		}
	}
	kept.verifyState(r)
	for _, batch := range all[len(r.batches):] {
		equal(r.t, "the offset of a batch that is sent again", r.append(slices.Clone(batch)).Base, batch.BaseOffset())
	}
	synctest.Wait()
	r.verifyCompacted()
}

func TestALogThatAKilledBrokerWasDroppingNeverComesBackInPart(t *testing.T) {
	simulate(t, kept(), func(t *testing.T, r *rig) {
		r.fill(7)
		r.stop()
		r.must(r.disk.Rename(ordersDir, logDirPath+"/0123456789abcdef.deleted"))
		var start film
		start.shoot(r, func() { r.must(r.boot()) })
		for _, m := range start.moments {
			for luck := range uint64(30) {
				left := rig{t: t, disk: m.disk.AfterPowerCut(luck)}
				if _, err := left.disk.ReadDir(ordersDir); err == nil && len(left.files(ordersDir, ".snapshot")) > 0 && len(left.files(ordersDir, ".log")) < 3 {
					t.Fatalf("a power cut %s leaves %q", m.name, left.files(ordersDir, ""))
				}
			}
		}
	})
}
