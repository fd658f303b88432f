package tier

import (
	"math"
	"slices"
	"testing/synctest"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

func flushed(cfg LogConfig) LogConfig {
	cfg.FlushRecords = 1
	return cfg
}

// write has the leader take n batches.
func (s *stage) write(n int) {
	for range n {
		s.leader.must(s.leader.log.Await(s.leader.t.Context(), s.leader.append(s.next(record.None)), false))
	}
}

// share has the follower copy n more, and makes them durable on both.
func (s *stage) share(n int) {
	s.write(n)
	s.follower.catchUp(s.leader)
	_, err := s.follower.fetch(s.leader, 0) // for the high watermark
	s.follower.must(err)
	s.leader.roll()
	s.follower.roll()
	synctest.Wait()
	s.safeTo(s.leader.end())
}

func (s *stage) safeTo(offset int64) { s.promised(promise{&s.leader.batches, offset}) }

// rolled promises all but r's active segment.
func (s *stage) rolled(r *rig) {
	synctest.Wait()
	local := r.log.Layout().Local
	s.safeTo(local[len(local)-1].Base)
}

// diverge leaves the follower with a tail that the leader lacks, from the offset that it returns.
func (s *stage) diverge(shared, own int) int64 {
	s.write(shared)
	s.follower.catchUp(s.leader)
	agreed := s.leader.end()
	s.follower.takeOver(s.leader)
	s.follower.replicated(agreed)
	for range own {
		s.follower.append(record.Build(record.None, nil, record.Record{Timestamp: 1, Key: []byte("z"), Value: []byte("never committed")}))
	}
	s.leader.takeOver(s.follower)
	s.follower.stop()
	s.follower.must(s.follower.boot())
	s.promised(promise{new(slices.Clone(s.follower.batches)), agreed})
	return agreed
}

// compactOnce leaves r with a compacted beginning, tombstones that are due, and more to compact.
func (s *stage) compactOnce(r *rig) {
	s.leader.agree(Alone)
	s.share(5)
	s.leader.compact()
	s.follower.compact()
	pass(tombstoneAge)
	s.share(5)
	r.roll()
}

func (s *stage) evict(r *rig) {
	equal(r.t, "it evicts", r.log.Evict(math.MaxInt64), true)
	r.must(r.log.Reclaim())
}

func (s *stage) upload(n int) {
	s.share(n)
	settle()
	s.follower.update(false)
	settle()
}

func (s *stage) copyAll() { s.follower.catchUp(s.leader) }

// replaceDisk gives r an empty one, and does not start it.
func (s *stage) replaceDisk(r *rig) {
	r.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
	s.safeTo(0)
}

var scenes = map[string]scene{
	"the first start": {
		cfg: flushed(kept()),
		set: func(s *stage) { s.replaceDisk(s.leader) },
		play: func(s *stage) {
			s.leader.start()
			s.write(1)
			s.safeTo(s.leader.end())
			s.leader.stop()
		},
	},
	"a leader appends": {
		cfg: flushed(kept()),
		set: func(*stage) {},
		play: func(s *stage) {
			for range 5 {
				s.write(1)
				s.safeTo(s.leader.end())
			}
		},
	},
	"a follower appends": {
		cfg: flushed(kept()), follows: true,
		set: func(s *stage) { s.write(5) },
		play: func(s *stage) {
			for s.follower.update(false); s.follower.tail().End < s.leader.end(); s.safeTo(s.follower.tail().End) {
				_, err := s.follower.fetch(s.leader, 300)
				s.follower.must(err)
				s.follower.must(s.follower.log.Settle(s.leader.t.Context()))
			}
		},
	},
	"a leader rolls and uploads": {
		cfg: tiered,
		set: func(*stage) {},
		play: func(s *stage) {
			s.write(4)
			s.rolled(s.leader)
			pass(deleteDelay / 2)
			s.leader.roll()
			s.rolled(s.leader)
		},
	},
	"a leader uploads what it has not synced": {
		cfg: tiered,
		set: func(s *stage) { s.leader.uploadEvery(deleteDelay) },
		play: func(s *stage) {
			for range 5 {
				s.write(1)
				pass(deleteDelay)
				equal(s.leader.t, "the tiered end", s.leader.offsets().TieredEnd, s.leader.end())
			}
			s.leader.log.Evict(math.MaxInt64)
		},
	},
	"a follower copies what the bucket has already": {
		cfg: tiered, follows: true,
		set: func(s *stage) {
			s.leader.uploadEvery(deleteDelay)
			s.follower.uploadEvery(deleteDelay)
			s.share(2)
			s.write(4)
			settle()
		},
		play: (*stage).copyAll,
	},
	"a follower rolls": {
		cfg: tiered, follows: true,
		set: func(s *stage) { s.write(7) },
		play: func(s *stage) {
			s.copyAll()
			s.rolled(s.follower)
		},
	},
	"a follower truncates": {
		cfg: kept(), follows: true,
		set: func(s *stage) {
			s.diverge(4, 8)
			s.write(1)
		},
		play: func(s *stage) {
			f := s.follower
			for range 2 { // The first is refused, and begins the cut.
				f.must(f.log.Settle(f.t.Context()))
				if f.tail().End == s.safe {
					s.safeTo(s.safe)
				}
				_, _ = f.fetch(s.leader, 1000)
			}
			equal(f.t, "the follower's end", f.tail().End, s.leader.end())
		},
	},
	"a leader evicts": {
		cfg:  tiered,
		set:  func(s *stage) { s.upload(7) },
		play: func(s *stage) { s.evict(s.leader) },
	},
	"a follower evicts": {
		cfg: tiered, follows: true,
		set:  func(s *stage) { s.upload(7) },
		play: func(s *stage) { s.evict(s.follower) },
	},
	"a leader compacts": {
		cfg:  compacted,
		set:  func(s *stage) { s.compactOnce(s.leader) },
		play: func(s *stage) { s.leader.compact() },
	},
	"a follower compacts": {
		cfg: compacted, follows: true,
		set:  func(s *stage) { s.compactOnce(s.follower) },
		play: func(s *stage) { s.follower.compact() },
	},
	"a follower copies a compacted log": {
		cfg: compacted, follows: true, stale: true,
		set: func(s *stage) {
			s.write(10)
			s.leader.compact()
		},
		play: (*stage).copyAll,
	},
	"a leader restarts at the tiered end": {
		cfg: tiered,
		set: func(s *stage) {
			s.upload(4)
			s.replaceDisk(s.leader)
		},
		play: func(s *stage) {
			s.leader.start()
			settle()
		},
	},
	"a follower restarts at the tiered end": {
		cfg: tiered, follows: true,
		set: func(s *stage) {
			s.upload(4)
			s.write(1)
		},
		play: func(s *stage) {
			s.follower.must(s.follower.log.Restart(s.leader.state(orders).Epoch))
			s.copyAll()
		},
	},
	"a damaged follower copies its log again": {
		cfg: kept(), follows: true, stale: true,
		set: func(s *stage) { s.share(4) },
		play: func(s *stage) {
			s.follower.must(s.follower.log.Restart(s.leader.state(orders).Epoch))
			s.copyAll()
			pass(2 * upkeepInterval)
			equal(s.follower.t, "what is kept", s.follower.remnants(), "")
		},
	},
	"a follower restarts at a log start inside a batch": {
		cfg: kept(), follows: true, stale: true,
		set: func(s *stage) {
			s.share(1)
			s.leader.append(record.Build(record.None, nil, record.Record{Key: []byte("y")}, record.Record{Key: []byte("z")}))
			s.leader.deleteBefore(s.leader.end() - 1)
			s.write(1)
		},
		play: (*stage).copyAll,
	},
}
