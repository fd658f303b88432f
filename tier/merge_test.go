package tier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/store"
)

const (
	mergeInterval = time.Second
	// quietSpell is enough for a log to count as quiet, and for what follows from that.
	quietSpell = 2 * manifest.FanIn * mergeInterval
)

func mergeable() LogConfig {
	cfg := tiered
	cfg.SegmentBytes, cfg.MergeBytes, cfg.MergeDelay = 1<<20, 1<<20, time.Hour
	return cfg
}

// drip appends one batch an interval.
func (r *rig) drip(batches int) {
	for range batches {
		r.fill(1)
		pass(mergeInterval)
	}
}

// shards leaves so many small segments in the bucket, unmerged and on no disk.
func (r *rig) shards(n int) {
	for range n {
		r.fill(1)
		r.roll()
	}
	r.makeCold()
}

// spy counts the calls of a kind whose keys end in suffix.
func (r *rig) spy(op, suffix string) func() int {
	var n int
	r.inject(func(o, key string) error {
		if (op == "" || o == op) && strings.HasSuffix(key, suffix) {
			n++
		}
		return nil
	})
	return func() (now int) {
		r.locked(func() { now = n })
		return now
	}
}

func TestAnIntervalsPiecesAreMergedFromDiskAndThenCostNothing(t *testing.T) {
	simulate(t, mergeable(), func(t *testing.T, r *rig) {
		r.uploadEvery(mergeInterval)
		downloads := r.spy("get", ".log")
		r.drip(300)
		pass(quietSpell)
		r.wantTidy()
		s := r.engine.Stats()
		if n := len(r.shelved()); s.UploadedSegments < 290 || n > 8 || s.MergedBytes > manifest.MaxMerges*s.UploadedBytes || s.MergeErrors > 0 {
			t.Fatalf("%d segments are left after %+v", n, s)
		}
		equal(t, "segments left, by the counters", int64(len(r.shelved())), s.UploadedSegments-s.MergedSegments+s.Merges)
		equal(t, "downloads", downloads(), 0)

		calls := r.spy("", "")
		pass(time.Hour)
		equal(t, "calls of an idle log", calls(), 0)
		r.log.mergeTask.mu.Lock()
		equal(t, "its timer", r.log.mergeTask.timer, nil)
		r.log.mergeTask.mu.Unlock()
		r.makeCold()
		r.verify()
	})
}

func TestWithoutAnIntervalNothingIsMergedAndWithOneTheBacklogIs(t *testing.T) {
	simulate(t, mergeable(), func(t *testing.T, r *rig) {
		r.shards(400)
		pass(time.Hour)
		equal(t, "segments", len(r.shelved()), 400)

		r.uploadEvery(mergeInterval)
		pass(quietSpell)
		r.wantTidy()
		equal(t, "segments", len(r.shelved()), 1+(400-256)/16)
		r.verify()
	})
}

func TestALogOfLargeSegmentsIsSearchedForSmallOnesOnce(t *testing.T) {
	cfg := mergeable()
	cfg.MergeBytes = 100
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.shards(400)
		r.uploadEvery(mergeInterval)
		r.wantTidy()
		r.stop()
		gets := r.spy("get", ".json")
		r.start()
		pass(quietSpell)
		if gets() > 2 || r.engine.Stats().Merges > 0 {
			t.Fatalf("a new leader reads %d manifests and pages, and has %+v", gets(), r.engine.Stats())
		}
	})
}

// shortGets is a store whose answers end early, without an error, while it is told to.
type shortGets struct {
	*link
	short *atomic.Bool
}

func (s shortGets) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := s.link.Get(ctx, key, offset, length)
	if err == nil && s.short.Load() && strings.HasSuffix(key, ".log") {
		body = io.NopCloser(io.LimitReader(body, 0))
	}
	return body, err
}

func TestAFailedOrShortGetNeverBecomesMissingData(t *testing.T) {
	var short atomic.Bool
	for name, spoil := range map[string]func(*rig){
		"a refused .meta": func(r *rig) { r.inject(failing("get", r.shelved()[7].Meta(), errDown)) },
		"a refused .log":  func(r *rig) { r.inject(failing("get", r.shelved()[7].Log(), errDown)) },
		"a short answer":  func(r *rig) { r.engine.cfg.Store = shortGets{r.link, &short}; short.Store(true) },
		"a refused PUT":   func(r *rig) { r.inject(failing("put", ".log", errDown)) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, mergeable(), func(t *testing.T, r *rig) {
				r.shards(16)
				spoil(r)
				r.uploadEvery(mergeInterval)
				pass(10 * time.Second)
				if s := r.engine.Stats(); s.Merges > 0 || s.MergeErrors == 0 || r.log.Status().Err == nil {
					t.Fatalf("%+v, %+v", s, r.log.Status())
				}
				r.inject(nil)
				short.Store(false)
				r.wantTidy()
				equal(t, "segments", len(r.shelved()), 1)
				r.must(r.log.Status().Err)
				r.verify()
			})
		})
	}
}

func TestOneWrongAnswerDoesNotLeaveASegmentUnmerged(t *testing.T) {
	for _, suffix := range []string{".meta", ".json"} {
		simulate(t, mergeable(), func(t *testing.T, r *rig) {
			r.shards(256)
			var answered bool
			r.inject(func(op, key string) error {
				if answered || op != "get" || !strings.HasSuffix(key, suffix) || strings.Contains(key, manifest.Stem) {
					return nil
				}
				answered = true
				return store.ErrNotFound
			})
			r.uploadEvery(mergeInterval)
			pass(quietSpell)
			equal(t, "segments", len(r.shelved()), 1)
		})
	}
}

func TestNothingIsMergedWhileUploadsFail(t *testing.T) {
	simulate(t, mergeable(), func(t *testing.T, r *rig) {
		r.shards(16)
		r.inject(func(op, key string) error {
			if op == "put" && strings.Contains(key, fmt.Sprintf("/%020d.", 32)) {
				return errDown
			}
			return nil
		})
		r.fill(1)
		r.roll()
		pass(time.Second)
		r.uploadEvery(mergeInterval)
		pass(quietSpell)
		equal(t, "segments", len(r.shelved()), 16)
		r.inject(nil)
		settle()
		equal(t, "segments", len(r.shelved()), 2)
	})
}

func TestMergingPassesByASegmentThatItCannotRead(t *testing.T) {
	for name, spoil := range map[string]func(data []byte) ([]byte, error){
		"a flipped bit": func(data []byte) ([]byte, error) { return append(bytes.Clone(data[:len(data)-1]), 1), nil },
		"cut short":     func(data []byte) ([]byte, error) { return data[:len(data)-1], nil },
		"not found":     func(data []byte) ([]byte, error) { return data, store.ErrNotFound },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, mergeable(), func(t *testing.T, r *rig) {
				r.shards(20)
				bad := r.shelved()[3]
				key, sound := r.dirs[orders]+bad.Log(), []byte(nil)
				r.locked(func() {
					var err error
					sound = r.objects[key]
					r.objects[key], err = spoil(sound)
					r.fault = failing("get", key, err)
				})
				r.uploadEvery(mergeInterval)
				pass(2 * time.Minute)
				if left := r.shelved(); len(left) != 5 || left[3] != bad || !r.warnedOf(bad.Log()) {
					t.Fatalf("%+v\n%s", left, &r.warnings)
				}
				r.locked(func() { r.objects[key], r.fault = sound, nil })
				r.verify()
			})
		})
	}
}

func TestALocalCopyThatDiffersIsNotMerged(t *testing.T) {
	simulate(t, mergeable(), func(t *testing.T, r *rig) {
		r.uploadEvery(mergeInterval)
		r.drip(8)
		pass(mergeInterval)
		file, err := r.disk.OpenFile(fmt.Sprintf("%s/orders-0/%020d.log", logDirPath, 0), os.O_RDWR)
		r.must(err)
		_, err = file.WriteAt([]byte{9}, 15) // The first batch's leader epoch, which its own checksum does not cover.
		r.must(errors.Join(err, file.Close()))
		downloads := r.spy("get", ".log")
		pass(quietSpell)
		equal(t, "segments", len(r.shelved()), 1)
		equal(t, "downloads", downloads(), 1)
		r.makeCold()
		r.verify()
	})
}

func TestAMergeUnderARateLimitDelaysNoUpload(t *testing.T) {
	cfg := mergeable()
	cfg.MergeBytes = maxMergeBytes
	simulate(t, cfg, func(t *testing.T, r *rig) {
		for range 16 {
			r.wide(1)
			r.roll()
		}
		r.makeCold()
		const rate = 256 << 10 // The merge takes twelve seconds to read, and as long to write.
		r.engine.SetRates(rate, rate)
		r.uploadEvery(mergeInterval)
		for i := range 30 {
			if r.drip(1); r.offsets().TieredEnd != r.end() {
				t.Fatalf("after %d s the bucket lags: %+v", i, r.offsets())
			}
			if i == 20 {
				equal(t, "merges", r.engine.Stats().Merges, 0)
			}
		}
		equal(t, "the end of the first segment", r.shelved()[0].End, 16)
	})
}

// Transactions cross pieces and leaders. Afterwards only the bucket is left.
func TestMergingKeepsAbortsProducersTimestampsAndEpochs(t *testing.T) {
	for seed := range seeds(4, 100) {
		simulate(t, mergeable(), func(t *testing.T, r *rig) {
			random, open := rand.New(rand.NewPCG(seed, 0)), map[int64]bool{}
			r.uploadEvery(mergeInterval)
			for range 300 {
				switch id, n := random.Int64N(3), random.IntN(20); {
				case n < 7:
					r.append(within(id))
					open[id] = true
				case n < 12 && open[id]:
					r.mark(record.Marker{ProducerID: id, Commit: n%2 == 0})
					delete(open, id)
				case n < 16:
					r.fill(1)
				case n < 19:
					r.roll()
					pass(mergeInterval)
				default:
					r.elect()
				}
			}
			for id := range open {
				r.mark(record.Marker{ProducerID: id})
			}
			last := batchAt(&record.Producer{ID: 9}, time.Now().UnixMilli()+1)
			r.append(last)
			pass(quietSpell)
			if r.engine.Stats().Merges == 0 {
				t.Fatalf("seed %d merges nothing", seed)
			}
			r.checkRecordedStates()
			r.join(r.shelved())
			r.wantTidy()
			r.checkRecordedStates()

			r.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
			r.start()
			settle()
			r.verify()
			for _, b := range r.batches {
				r.checkStable(b.BaseOffset(), 1000)
				equal(t, "the epoch", r.log.EpochAt(b.BaseOffset()), b.LeaderEpoch())
			}
			hit, _, err := r.log.FindNewest(t.Context())
			r.must(err)
			equal(t, "the newest record", hit, Hit{Offset: last.BaseOffset(), Timestamp: last.MaxTimestamp(), Epoch: last.LeaderEpoch()})
			again, err := r.log.Append(bytes.Clone(last), time.Now())
			r.must(err)
			equal(t, "the offset of a batch that is sent again", again.Base, last.BaseOffset())
		})
	}
}
