package tier

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sys/unix"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

var ordersDir = filepath.Join(logDirPath, orders.String())

func TestCompactionKeepsTheLatestOfEachKeyAndMergesSegments(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.append(batchAt(nil, 1)) // It has no key, as from before the topic was compacted.
		r.put(strings.Repeat("abc", 20) + "ab")
		r.compact()
		r.put("ab")
		equal(t, "records", r.spell(), "cabab")
		equal(t, "log files", len(r.files(ordersDir, ".log")), 2)
		equal(t, "all files", len(r.files(ordersDir, "")), 8)
		o := r.offsets()
		equal(t, "bounds", [3]int64{o.Start, o.LocalStart, o.End}, [3]int64{0, 0, 65})
		for offset := range int64(61) {
			if !bytes.HasPrefix(r.read(offset, 1), r.batches[60]) {
				t.Fatalf("a read at %d does not return the next record, as it was written", offset)
			}
		}
	})
}

func TestASegmentThatWouldNotChangeIsNotWritten(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("abcdefghijklmnop")
		r.roll()
		synctest.Wait()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Create && strings.Contains(op.Path, ".log") {
				t.Errorf("it writes %s", op.Path)
			}
			return nil
		})
		r.compact()
		equal(t, "compacted", r.tail().Compacted, 16)
	})
}

func TestMergingDoesNotHoldOldRecordsBackFromRetention(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		for _, keys := range []string{"a", "b", "c", "d"} {
			r.put(keys)
			r.roll()
			pass(time.Minute)
		}
		c := r.cleaning()
		c.MergeSpan = 90 * time.Second
		r.must(r.log.Compact(t.Context(), c))
		equal(t, "segments", len(r.log.Layout().Local), 3)
	})
}

func TestATombstoneGoesAfterItsTimeAndAfterEveryReplicaIsPastIt(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.put("abAc")
		pass(2 * tombstoneAge) // Its time begins when it is first compacted.
		r.compact()
		expires := time.Now().Add(tombstoneAge)
		horizon, _ := r.stored()[2].DeleteHorizon()
		equal(t, "the horizon", horizon, expires.UnixMilli())
		equal(t, "due", r.log.Layout().TombstonesDue.Equal(expires), true)

		pass(tombstoneAge - time.Millisecond)
		r.compact()
		equal(t, "before its time", r.spell(), "bAc")

		pass(time.Millisecond)
		r.kill()
		r.start()
		r.agree(2)
		r.compact()
		equal(t, "while a replica is not past it", r.spell(), "bAc")
		equal(t, "due", r.log.Layout().TombstonesDue.IsZero(), true)
		equal(t, "lingering", r.log.Status().Compact.Lingering, true)

		r.agree(3)
		r.compact()
		equal(t, "at last", r.spell(), "bc")
		equal(t, "due", r.log.Layout().TombstonesDue.IsZero(), true)
	})
}

func TestAConsumerGetsPastALogOfWhichNothingIsLeft(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.put("abcdefABCDEF")
		r.compact()
		pass(tombstoneAge)
		r.compact()
		equal(t, "records", r.spell(), "")
		r.verifyCompacted()
	})
}

func TestAConsumerNeverGetsTwoEmptyBatchesInARow(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.cfg.SegmentBytes = 1 << 20
		r.configure(Keep)
		for _, keys := range []string{"x", "xa", "x", "x", "x", "bx"} {
			r.put(keys)
			r.elect()
		}
		r.compact()
		equal(t, "batches, with the first of each epoch", len(r.stored()), 8)
		equal(t, "the first read", bytes.Equal(r.read(0, 1000), r.batches[2]), true)
		equal(t, "records", r.spell(), "abx")
	})
}

func TestOnlyCommittedRecordsReplaceOthers(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("aabc")
		r.replicated(4)
		r.put("abcd")
		r.roll()
		c := r.cleaning()
		equal(t, "the end", c.End, 4)
		r.must(r.log.Compact(t.Context(), c))
		c.End = 8
		is(t, "above the high watermark", r.log.Compact(t.Context(), c), errNotCompactable)
		r.replicated(Alone)
		equal(t, "records", r.spell(), "abcabcd")
	})
}

func TestASpanOutlivesTheCompactionOfItsSegment(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("aaaaaaaa")
		f, err := r.log.Read(0, 1000, true)
		r.must(err)
		defer f.Records.Release()
		r.compact()
		got, err := f.Records.AppendTo(nil)
		r.must(err)
		equal(t, "the span is whole", bytes.Equal(got, slices.Concat(r.batches[:4]...)), true)
	})
}

func TestAppendsAndReadsGoOnAtEveryWriteOfACompaction(t *testing.T) {
	simulate(t, compacted, func(_ *testing.T, r *rig) {
		r.put(strings.Repeat("abcde", 6))
		r.roll()
		c := r.cleaning()
		r.cfg.SegmentBytes = 1 << 20 // A roll would wait for the disk.
		r.configure(Keep)
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Mutates() && (op.Kind != memfs.Write || strings.HasSuffix(op.Path, ".tmp")) {
				r.put("x")
				r.verifyCompacted()
			}
			return nil
		})
		r.must(r.log.Compact(context.Background(), c))
		r.disk.Intercept(nil)
		r.verifyCompacted()
	})
}

func TestReadersThatRaceWithCompactionGetWholeBatches(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.engine.pool.Limit = 8 // Files are closed, and opened again by name.
		r.put("ab")
		for range 30 {
			r.put("abcabdabeab")
			r.roll()
			c, end := r.cleaning(), r.end()
			var reading sync.WaitGroup
			reading.Go(func() {
				for i := range int64(200) {
					f, err := r.log.Read(i%end, 1, true)
					data, copyErr := f.Records.AppendTo(nil)
					f.Records.Release()
					// A span that could not hold its file fails, and the client asks again.
					if err != nil || !errors.Is(copyErr, segment.ErrGone) && !bytes.Equal(data, r.batches[record.Batch(data).BaseOffset()]) {
						t.Errorf("a read at %d returns %x: %v", i%end, data, err)
					}
				}
			})
			err := r.log.Compact(t.Context(), c)
			reading.Wait()
			r.must(err)
		}
	})
}

// interrupt compacts, and calls meanwhile when that has got as far as the n-th batch or write.
func (r *rig) interrupt(n int, meanwhile func()) (reached bool, err error) {
	c := r.cleaning()
	c.Pace = func(context.Context, int) error {
		if n--; n == 0 {
			meanwhile()
		}
		return nil
	}
	err = r.log.Compact(context.Background(), c)
	return n <= 0, err
}

func TestCompactionGivesWayToWhateverElseHappensToTheLog(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"deletion": func(r *rig) {
			_, err := r.log.DeleteBefore(context.Background(), 9)
			r.must(err)
		},
		"truncation": func(r *rig) {
			r.depose()
			r.update(false)
			r.must(r.log.Truncate(r.state(orders).Epoch, -1, 21))
			r.batches = r.batches[:21]
		},
		"tiering": func(r *rig) {
			r.cfg.Compact = false
			r.configure(Upload)
		},
	} {
		for n, reached := 1, true; reached; n++ {
			simulate(t, compacted, func(t *testing.T, r *rig) {
				r.put("abcdabcdabcdabcdefghab")
				if reached, _ = r.interrupt(n, func() { meanwhile(r) }); !reached {
					return
				}
				settle()
				if err := r.log.Status().Err; err != nil || len(r.files(ordersDir, ".tmp")) > 0 {
					t.Fatalf("%s at step %d leaves %v, %v", name, n, r.files(ordersDir, ".tmp"), err)
				}
				r.elect()
				r.verifyCompacted()
				r.kill()
				r.start()
				r.verifyCompacted()
			})
		}
	}
}

func TestRemovingALogEndsItsCompaction(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("abababab")
		c, done := r.cleaning(), make(chan error)
		c.Pace = func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		}
		go func() { done <- r.log.Compact(context.Background(), c) }()
		synctest.Wait()
		r.must(r.engine.Remove(orders))
		is(t, "the compaction", <-done, context.Canceled)
	})
}

func TestANearlyFullDiskIsCompactedAsFarAsItHasRoom(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put("abcc" + strings.Repeat("x", 40))
		r.roll()
		c := r.cleaning()
		usage, err := r.disk.Usage(logDirPath)
		r.must(err)
		r.disk.SetCapacity(usage.Total - usage.Free + r.engine.cfg.MinFreeBytes/2 + 200)

		is(t, "the first try", r.log.Compact(t.Context(), c), unix.ENOSPC)
		mentions(t, r.log.Status().Err, "no room to compact")
		equal(t, "what fitted", r.spell(), "abccx")
		equal(t, "compacted", r.tail().Compacted, 0)
		r.compact()
		equal(t, "with the room that it made", r.spell(), "abcx")
		r.must(r.log.Status().Err)
	})
}

// poke overwrites a byte of one of the log's files.
func (r *rig) poke(name string, at int64, b byte) {
	f, err := r.disk.OpenFile(filepath.Join(ordersDir, name), os.O_RDWR)
	r.must(err)
	_, err = f.WriteAt([]byte{b}, at)
	r.must(err)
	r.must(f.Close())
}

func TestCompactionReportsDamageAndLeavesIt(t *testing.T) {
	const lastByteOfOffset = 7
	for name, at := range map[string]int64{"a record": 70, "an offset, which would pass for a gap": lastByteOfOffset} {
		simulate(t, compacted, func(t *testing.T, r *rig) {
			r.put("aaaa")
			r.compact()
			r.put("a")
			r.roll()
			r.poke(segment.FileName(4, ".log"), at, 5)
			mentions(t, r.log.Compact(t.Context(), r.cleaning()), "is damaged at byte 0")
			pass(firstPause)
			equal(t, name, r.log.Damaged(), true)
			equal(t, "compacted", r.tail().Compacted, 4)
		})
	}
}

func TestACompactedLogOpensWithoutItsLesserFiles(t *testing.T) {
	simulate(t, compacted, func(t *testing.T, r *rig) {
		r.put(strings.Repeat("abcdefg", 4) + "aaaaaaaa")
		r.compact()
		r.stop()
		for _, suffix := range []string{"index", ".snapshot", "checkpoint.json"} {
			for _, name := range r.files(ordersDir, suffix) {
				r.must(r.disk.RemoveAll(filepath.Join(ordersDir, name)))
			}
		}
		r.poke("compaction.json", 30, '!')
		r.start()
		equal(t, "a warning", r.warnedOf("compacted afresh"), true)
		r.verifyCompacted()
		r.compact()
		r.kill()
		r.start()
		equal(t, "records", r.spell(), "bcdefga")
	})
}

func TestALogWithRecordsInTheBucketIsNotCompacted(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.put("abAb")
		r.roll()
		settle()
		r.cfg.Compact = true
		r.configure(Keep)
		is(t, "compaction", r.log.Compact(t.Context(), r.cleaning()), errNotCompactable)
		equal(t, "the status says why", r.log.Status().Compact.Tiered, true)

		r.configure(Discard)
		settle()
		r.compact()
		equal(t, "once the bucket is rid of it", r.spell(), "Ab")
	})
}

func TestTurningCompactionOnDuringAnUpload(t *testing.T) {
	outcomes := map[bool]int{}
	for delay := time.Duration(0); delay < 30*latency; delay += latency / 2 {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.agree(Alone)
			r.put("abAb")
			r.roll()
			pass(delay)
			r.cfg.Compact = true
			r.configure(Keep)
			early := r.log.Compact(t.Context(), r.cleaning()) == nil
			settle()
			cold := r.state(orders).Pointer.End > 0
			if outcomes[cold]++; early && cold || (r.log.Compact(t.Context(), r.cleaning()) == nil) == cold {
				t.Fatalf("after %s: in the bucket: %t; %+v", delay, cold, r.log.Status())
			}
			r.must(r.log.Status().Err)
			r.verifyCompacted()
		})
	}
	equal(t, "outcomes", len(outcomes), 2)
}

func TestAFollowerTakesNoGapThatWasNotAnnounced(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, leader, follower *rig) {
		leader.put("aaaa")
		leader.compact()
		follower.update(false)
		_, err := follower.log.Replicate(leader.state(orders).Epoch, slices.Concat(leader.stored()...), 4)
		is(t, "a gap", err, kerr.CorruptMessage)
		follower.catchUp(leader)
		equal(t, "records", follower.spell(), "a")
	})
}

func TestACopyOfACompactedLogForgetsProducersThatHadExpired(t *testing.T) {
	simulatePair(t, compacted, func(_ *testing.T, leader, follower *rig) {
		send := func(r *rig, sequence int32, key string) {
			r.append(record.Build(record.None, &record.Producer{ID: 1, Sequence: sequence},
				record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key), Value: []byte("v")}))
		}
		send(leader, 0, "a")
		send(leader, 1, "b")
		pass(25 * time.Hour)
		leader.put("b")
		leader.compact()
		follower.catchUp(leader)
		follower.takeOver(leader)
		pass(roundInterval)
		send(follower, 2, "c")
	})
}
