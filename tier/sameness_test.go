package tier

import (
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// A telling is one way to store a history. What is written depends on plot alone, and
// how it is stored on staging.
type telling struct {
	*rig
	plot, staging *rand.Rand
	sequences     map[int64]int32
}

// The first telling has one segment, no bucket and no restart. No client can tell the
// others from it.
func TestOneHistoryReadsTheSameHoweverItIsStored(t *testing.T) {
	for seed := range seeds(2, 150) {
		var plain []string
		for variant := range uint64(5) {
			cfg, staging := untiered(), rand.New(rand.NewPCG(seed, 1+variant))
			if variant > 0 {
				cfg.SegmentBytes, cfg.IndexInterval = 1<<staging.IntN(13), 1<<staging.IntN(12)-1
				cfg.Tiering = []Tiering{Keep, Upload, Upload, Upload}[variant-1]
			}
			simulate(t, cfg, func(t *testing.T, r *rig) {
				if variant > 2 {
					r.uploadEvery(intervalOf(variant - 2))
				}
				h := telling{r, rand.New(rand.NewPCG(seed, 0)), staging, map[int64]int32{}}
				for range 60 {
					if h.advance(); variant > 0 {
						h.restage()
					}
				}
				answers := h.answers()
				if variant == 0 {
					plain = answers
				}
				for i, want := range plain {
					equal(t, fmt.Sprintf("seed %d, variant %d", seed, variant), answers[i], want)
				}
			})
		}
	}
}

func (h *telling) advance() {
	switch n, id := h.plot.IntN(40), h.plot.Int64N(4); {
	case n < 28:
		records := make([]record.Record, 1+h.plot.IntN(3))
		for i := range records {
			records[i] = record.Record{Timestamp: h.end() + h.plot.Int64N(20), Value: make([]byte, h.plot.IntN(100))}
		}
		var p *record.Producer
		if id > 0 {
			p = &record.Producer{ID: id, Sequence: h.sequences[id], Transactional: id > 1}
			h.sequences[id] += int32(len(records))
		}
		h.append(record.Build([]record.Codec{record.None, record.Snappy}[n%2], p, records...))
	case n < 37:
		h.markAt(record.Marker{ProducerID: 2 + id%2, Commit: n%2 == 0}, time.UnixMilli(h.end()))
	case n < 39:
		h.elect()
	default:
		_, err := h.log.DeleteBefore(h.t.Context(), h.plot.Int64N(1+h.end()/2))
		h.must(err)
	}
}

// restage changes where the log lies, and stays in its epoch.
func (h *telling) restage() {
	switch h.staging.IntN(20) {
	case 0, 1:
		h.roll()
	case 2, 3, 4:
		settle()
		h.log.Evict(h.staging.Int64N(2*h.end() + 1))
	case 5:
		h.stop()
	case 6:
		h.kill()
	case 7:
		h.roll()
		settle()
		h.crash(loseAll)
	case 8:
		h.roll()
		if settle(); h.offsets().TieredEnd == h.end() {
			h.loseDisk()
		}
	}
	if h.engine == nil {
		h.must(h.boot())
		h.mirror()
		settle()
	}
}

// answers returns all that a client can ask of the log, in words.
func (h *telling) answers() (all []string) {
	say := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	o := h.offsets()
	say("offsets %d, %d, %d", o.Start, o.Stable, o.HighWatermark)
	for offset := o.Start; offset < o.End; offset++ {
		equal(h.t, "records come", h.await(offset, time.Second), true)
		batch := h.read(offset, 1)
		say("offset %d of epoch %d: %08x", offset, h.log.EpochAt(offset), crc32.Checksum(batch, segment.Castagnoli))
	}
	for timestamp := range o.End + 20 {
		hit, found, err := h.log.FindTime(h.t.Context(), timestamp)
		if h.must(err); !found {
			hit = Hit{}
		}
		say("time %d: %+v, %v", timestamp, hit, found)
	}
	hit, found, err := h.log.FindNewest(h.t.Context())
	say("the newest: %+v, %v, %v", hit, found, err)
	for asked := h.log.EpochAt(o.Start); asked <= h.state(orders).Epoch; asked++ {
		epoch, end, err := h.log.EpochEnd(asked)
		say("epoch %d: %d, %d, %v", asked, epoch, end, err)
	}
	h.checkStable(o.Start, math.MaxInt32)

	asked := map[int64]bool{-1: true}
	for _, batch := range slices.Backward(h.batches) {
		if id := batch.ProducerID(); !asked[id] && !batch.Control() && batch.BaseOffset() >= o.Start {
			a, err := h.log.Append(slices.Clone(batch), time.Now())
			say("producer %d repeats itself: %d, %v", id, a.Base, err)
			asked[id] = true
		}
	}
	return all
}
