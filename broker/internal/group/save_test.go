package group

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/protocol/record"
)

// atSite runs a test once the first terms' copies are saved.
func atSite(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.start()
		defer s.Close()
		s.pass(interval)
		same(t, "saves for the first terms", s.saveCount(), 1)
		same(t, "partitions in that", len(s.saves[0].copies), sitePartitions)
		test(t, s)
	})
}

func (s *site) mark(id string, producerID int64, commit bool) error {
	return s.Mark(context.Background(), home(id), record.Marker{ProducerID: producerID, Commit: commit})
}

func TestBusyGroupsShareAboutOneSaveAnInterval(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		const groups, seconds = 100, 60
		for second := range int64(seconds) {
			for g := range groups {
				s.commit(fmt.Sprint(g), "a", second)
			}
			s.pass(time.Second)
			if due := second + 1 - int64(interval/time.Second); due >= 0 {
				var saved int64
				if _, err := fmt.Sscanf(s.inBucket("7"), "a=%d", &saved); err != nil || saved < due {
					t.Fatalf("after second %d the bucket has %q, want %d or later", second, s.inBucket("7"), due)
				}
			}
		}
		if n := s.saveCount() - 1; n > seconds/4 {
			t.Fatalf("%d saves in %d s", n, seconds)
		}
	})
}

func TestNothingIsSavedWhileNoOffsetMoves(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		s.commit("g", "a", 7)
		s.pass(interval)
		same(t, "partitions in the save", len(s.saves[1].copies), 1)
		for range 100 {
			s.commit("g", "a", 7) // as an idle consumer does
			s.pass(interval)
		}
		same(t, "saves", s.saveCount(), 2)
		same(t, "the exposure", s.saver.backlog.age(), 0)
	})
}

func TestWithNoIntervalOffsetsAreSavedWithinAMinuteOrByAFlush(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		s.do(func() { s.interval = 0 })
		s.commit("g", "a", 1)
		s.pass(longestInterval / 2)
		same(t, "early", s.inBucket("g"), "")
		s.pass(longestInterval / 2)
		same(t, "after a minute", s.inBucket("g"), "a=1")

		s.commit("g", "a", 2)
		expect(t, "a flush", s.Flush(t.Context()), nil)
		same(t, "after a flush", s.inBucket("g"), "a=2")

		s.commit("g", "a", 3)
		s.do(func() { s.interval = interval })
		s.pass(interval)
		same(t, "after an interval was set", s.inBucket("g"), "a=3")
	})
}

func TestATransactionsOffsetsAreSavedOnlyAfterItsCommitMarker(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		expect(t, "a commit", s.send(transactional(outsider("g"), 1), "a", 5), nil)
		expect(t, "a commit", s.send(transactional(outsider("g"), 2), "b", 6), nil)
		s.commit("g", "b", 1)
		expect(t, "an abort", s.mark("g", 2, false), nil)
		s.pass(interval)
		same(t, "while one is open and one aborted", s.inBucket("g"), "b=1")
		expect(t, "a marker", s.mark("g", 1, true), nil)
		s.pass(interval)
		same(t, "after the marker", s.inBucket("g"), "a=5 b=1")
	})
}

func TestWhatIsDeletedOrExpiresLeavesTheBucket(t *testing.T) {
	for name, c := range map[string]struct {
		drop func(*site) error
		left string
	}{
		"an offset": {func(s *site) error {
			_, err := s.DeleteOffsets(context.Background(), "g", map[Partition]bool{{"a", 0}: true})
			return err
		}, "b=2"},
		"the group": {func(s *site) error { return s.Delete(context.Background(), "g") }, ""},
		"a topic":   {func(s *site) error { s.do(func() { s.etcd.Commit(s.etcd.Image.Topic("b").Delete()) }); return nil }, "a=1"},
		"by age":    {func(s *site) error { s.pass(retention + checkEvery); return nil }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, func(t *testing.T, s *site) {
				s.commit("g", "a", 1)
				s.commit("g", "b", 2)
				s.pass(interval)
				same(t, "before", s.inBucket("g"), "a=1 b=2")
				expect(t, "the deletion", c.drop(s), nil)
				s.pass(interval)
				same(t, "after", s.inBucket("g"), c.left)
			})
		})
	}
}

func TestAPartitionThatCommitsNothingSavesNothingAndHoldsNoOtherBack(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		s.lag(home("slow"), true)
		_ = s.send(outsider("slow"), "a", 1)
		s.commit("fast", "a", 2)
		s.pass(interval)
		same(t, "the group that is committed", s.inBucket("fast"), "a=2")
		s.pass(time.Minute)
		same(t, "the one that is not", s.inBucket("slow"), "")
		same(t, "saves", s.saveCount(), 2)

		s.lag(home("slow"), false)
		s.pass(interval)
		same(t, "once its followers have it", s.inBucket("slow"), "a=1")
	})
}

func TestACommitIsSavedInTimeThoughALaterOneIsSlowToReplicate(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		const early = interval / 10 // halfway from the copy to the interval's end
		s.commit("g", "a", 1)
		s.lag(home("g"), true)
		_ = s.send(outsider("g"), "b", 2)
		s.pass(interval - early)
		same(t, "while the followers lag", s.inBucket("g"), "")
		s.lag(home("g"), false)
		s.pass(early / 2)
		same(t, "within the interval", s.inBucket("g"), "a=1 b=2")

		// The next copy is taken early enough for as long a wait.
		s.commit("g", "a", 3)
		s.pass(interval - 2*early)
		same(t, "the next", s.inBucket("g"), "a=3 b=2")
	})
}

func TestAnOutageShowsAsExposureAndIsMadeUpFor(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		s.do(func() { s.down = true })
		for offset := range int64(60) {
			s.commit("g", "a", offset)
			s.pass(time.Second)
		}
		same(t, "the exposure", s.saver.backlog.age(), time.Minute)
		expect(t, "a flush", s.Flush(t.Context()), errStoreDown)
		s.do(func() { s.down = false })
		s.pass(2 * recheck)
		same(t, "afterwards", s.inBucket("g"), "a=59")
		same(t, "the exposure", s.saver.backlog.age(), 0)
	})
}

// Its revision would be later than that of the successor's first save.
func TestADeposedCoordinatorSavesNoCopyThatItHeld(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		s.do(func() { s.down = true })
		s.commit("g", "a", 1)
		s.pass(interval + 2*putTime)
		s.elect(home("g"), 2)
		s.do(func() { s.down = false })
		s.pass(time.Minute)
		same(t, "saves", s.saveCount(), 1)
		same(t, "the exposure", s.saver.backlog.age(), 0)

		s.elect(home("g"), 1)
		s.pass(termDelay + putTime)
		same(t, "in its next term", s.inBucket("g"), "a=1")
	})
}

func TestALargePartitionIsCopiedWholeOverManySteps(t *testing.T) {
	atSite(t, func(t *testing.T, s *site) {
		want := 0
		for i := 0; want < 2*maxCopied; i++ {
			if id := fmt.Sprint(i); home(id) == 0 {
				s.commit(id, "a", 1)
				want++
			}
		}
		s.pass(interval)
		got := 0
		expect(t, "reading the copy", s.saves[1].copies[0].Each(func(string, Offset) error { got++; return nil }), nil)
		same(t, "offsets", got, want)
	})
}

// Offsets only rise here, so one that a failover took back is never committed later.
func TestTheBucketHoldsOnlyWhatWasCommittedAndEndsUpWithAllOfIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s, p, next := newSite(t), home("g"), int64(0)
			s.start()
			defer s.Close()
			t.Repeat(map[string]func(*rapid.T){
				"commit": func(t *rapid.T) {
					who := outsider("g")
					if rapid.Bool().Draw(t, "pending") {
						who = transactional(who, 1)
					}
					next++
					_ = s.send(who, rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic"), next)
				},
				"mark":     func(t *rapid.T) { _ = s.mark("g", 1, rapid.Bool().Draw(t, "commit")) },
				"delete":   func(*rapid.T) { _ = s.Delete(context.Background(), "g") },
				"lag":      func(t *rapid.T) { s.lag(p, rapid.Bool().Draw(t, "lagging")) },
				"outage":   func(t *rapid.T) { down := rapid.Bool().Draw(t, "down"); s.do(func() { s.down = down }) },
				"failover": func(*rapid.T) { s.elect(p, 2, 1) },
				"wait":     func(t *rapid.T) { s.pass(time.Duration(rapid.IntRange(1, 6).Draw(t, "seconds")) * time.Second) },
				"": func(t *rapid.T) {
					history := s.committedStates("g")
					if got := s.inBucket("g"); !slices.Contains(history, got) {
						t.Fatalf("the bucket has %q, and the committed states are %q", got, history)
					}
				},
			})
			s.lag(p, false)
			s.do(func() { s.down = false })
			s.pass(interval)
			same(t, "in the end", s.inBucket("g"), s.served("g"))
		})
	})
}

// committedStates returns a group's offsets after each batch below the high watermark.
func (s *site) committedStates(id string) []string {
	l := locked(s, func() memoryLog { return s.logs[home(id)] })
	m, states := newMachine(&s.shared), []string{""}
	for _, b := range l.batches {
		if b.NextOffset() > l.committed {
			break
		}
		expect(s.t, "a load", replay(m, b), nil)
		offsets, _ := m.readOffsets(nil, []string{id})
		var state []Offset
		for _, o := range offsets {
			state = append(state, o.Offset)
		}
		states = append(states, show(state))
	}
	return states
}

func replay(m *machine, b record.Batch) error {
	if marker, ok := b.Marker(); ok {
		m.applyMarker(marker.ProducerID, marker.Commit)
		return nil
	}
	return b.Entries(func(e record.Entry) error {
		r := coordinator.Record{Key: e.Key, Value: e.Value}
		if b.Transactional() {
			r.Role, r.ProducerID = coordinator.Pending, b.ProducerID()
		}
		return m.Apply(r)
	})
}
