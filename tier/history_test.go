package tier

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

// Whatever befalls the store, the catalog, the process and its disk, the log
// reads back as it was written, and the bucket ends up with just what it lists.
// The cloud checks each commit and each deletion on the way.
func TestAnyHistoryReadsBackAndLeavesNoOrphan(t *testing.T) {
	for seed := range seeds(24, 3000) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random, cfg := rand.New(rand.NewPCG(seed, 0)), tiered
			cfg.SegmentBytes = 100 << random.IntN(5)
			if seed%3 == 0 {
				cfg.FlushRecords = 1
			}
			simulate(t, cfg, func(t *testing.T, r *rig) {
				r.uploadEvery(intervalOf(seed))
				r.scrubEvery(deleteDelay / 2)
				r.elect()
				h := history{rig: r, random: random}
				for range 300 {
					h.step()
					time.Sleep(time.Duration(random.Int64N(int64(8 * latency))))
				}
				r.inject(nil)
				h.configure(Upload)
				r.mirror()
				settle()
				r.verify()
				h.checkLookups()
				r.makeCold()
				r.verify()
				h.checkLookups()
				equal(t, "orphans", fmt.Sprint(r.orphans()), "[]")
				pass(readFaultAge) // A failed read is reported until then, unless the same offset is read.
				r.must(r.log.Status().Err)
				equal(t, "the scrub has cried wolf", r.warnedOf("cannot read a segment") || r.warnedOf("damaged segment"), false)
			})
		})
	}
}

func seeds(short, full uint64) uint64 {
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		return full
	}
	return short
}

type history struct {
	*rig
	random *rand.Rand
	times  []int64 // of each record
	safe   int64   // a power cut must leave the log at least this long
}

func (h *history) step() {
	o := h.offsets()
	within := o.Start + h.random.Int64N(o.HighWatermark-o.Start+1)
	switch n := h.random.IntN(100); {
	case n < 45:
		h.write()
	case n < 57:
		h.check(within, h.random.IntN(2000))
	case n < 70:
		h.log.Evict(math.MaxInt64)
	case n < 73:
		h.roll()
	case n < 76:
		// Whether it took effect is for the catalog to say.
		_, _ = h.log.DeleteBefore(context.Background(), within)
		h.mirror()
	case n < 78:
		h.elect()
	case n < 80:
		h.configure([]Tiering{Keep, Upload, Upload, Upload, Discard}[h.random.IntN(5)])
	case n < 85:
		h.weather(h.random)
	case n < 88:
		h.restart()
	case n < 94:
		h.mirror()
	default:
		time.Sleep(time.Duration(h.random.Int64N(int64(2 * deleteDelay))))
	}
}

func (h *history) write() {
	times := make([]int64, 1+h.random.IntN(3))
	for i := range times {
		times[i] = h.end() + h.random.Int64N(40) // roughly in order, as they tend to be
	}
	h.times = append(h.times, times...)
	h.must(h.log.Await(context.Background(), h.append(batchAt(nil, times...)), true))
	if h.cfg.FlushRecords == 1 {
		h.safe = h.end()
	}
}

// weather changes what fails.
func (c *cloud) weather(dice *rand.Rand) {
	random := rand.New(rand.NewPCG(dice.Uint64(), 0)) // The cloud's lock guards it.
	flaky := func(string, string) error {
		return []error{errDown, errLost, nil, nil, nil, nil, nil, nil}[random.IntN(8)]
	}
	c.inject([]fault{
		nil, nil, flaky, flaky, storeDown,
		failing("pointer", "", errLost), failing("put", ".json", errLost), failing("put", ".log", errDown),
	}[dice.IntN(8)])
}

func (h *history) restart() {
	switch h.random.IntN(7) {
	case 0, 1:
		h.stop()
		h.safe = h.end()
		h.start()
		return
	case 2, 3:
		h.kill()
		h.start()
		return
	case 4, 5:
		h.crash(func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(h.random.Uint64()) })
	default:
		h.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
		h.safe = 0
	}
	state := h.state(orders)
	h.start()
	if _, err := h.log.Offsets(); err != nil {
		h.inject(nil)
		settle()
	}
	end := h.offsets().End
	if end < max(h.safe, state.Start, state.Pointer.End) || end > h.end() {
		h.t.Fatalf("the log ends at %d; it was %d, flushed to %d, with %+v", end, h.end(), h.safe, state)
	}
	h.batches = slices.DeleteFunc(h.batches, func(b record.Batch) bool { return b.BaseOffset() >= end })
	h.times = h.times[:end]
	if h.end() != end {
		// The log start lies inside a batch that is gone, and the log restarts there.
		gone := batchAt(nil, make([]int64, end-h.batches[len(h.batches)-1].BaseOffset())...)
		gone.Assign(h.batches[len(h.batches)-1].BaseOffset(), 0)
		h.batches[len(h.batches)-1] = gone
	}
}

func (h *history) checkLookups() {
	start := h.offsets().Start
	times := h.times[start:]
	for range 20 {
		timestamp := start + h.random.Int64N(int64(len(times))+60)
		want := slices.IndexFunc(times, func(ts int64) bool { return ts >= timestamp })
		hit, found, err := h.log.FindTime(context.Background(), timestamp)
		if err != nil || found != (want >= 0) || found && (hit.Offset != start+int64(want) || hit.Timestamp != times[want]) {
			h.t.Fatalf("time %d: found %v, %+v, %v; a scan from %d finds it %d on", timestamp, found, hit, err, start, want)
		}
	}
	hit, found, err := h.log.FindNewest(context.Background())
	if err != nil || found != (len(times) > 0) || found && hit.Offset != start+int64(slices.Index(times, slices.Max(times))) {
		h.t.Fatalf("the newest: found %v, %+v, %v, among %v from %d", found, hit, err, times, start)
	}
	for _, b := range h.batches {
		if b.BaseOffset() >= start {
			equal(h.t, fmt.Sprint("the epoch at ", b.BaseOffset()), h.log.EpochAt(b.BaseOffset()), b.LeaderEpoch())
		}
	}
}
