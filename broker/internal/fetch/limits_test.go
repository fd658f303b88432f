package fetch

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
)

func TestByteLimits(t *testing.T) {
	for name, c := range map[string]struct {
		broker  int
		request int32
		batches [][]int
		want    string
	}{
		"of a partition":               {1 << 20, 1 << 20, [][]int{{600, 600}, {400, 600, 1}}, "[0:600 1:1000]"},
		"of the request":               {1 << 20, 500, [][]int{{300}, {300}, {200}}, "[0:300 1:0 2:200]"},
		"of the broker":                {500, 1 << 20, [][]int{{300}, {300}, {200}}, "[0:300 1:0 2:200]"},
		"only the first batch is over": {1 << 20, 1 << 20, [][]int{{}, {2000, 1}, {2000}}, "[0:0 1:2000 2:0]"},
		"negative":                     {1 << 20, -1, [][]int{{5, 5}, {5}}, "[0:5 1:0]"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, Config{MaxBytes: c.broker}, len(c.batches), func(t *testing.T, r *rig) {
				for i, sizes := range c.batches {
					r.parts[i].add(sizes...)
				}
				req := request(fromStart(len(c.batches))...)
				req.MaxBytes = c.request
				expect(t, r.fetch(req), c.want, 0)
			})
		})
	}
}

func TestErrorsAnswerAtOnceWithNoOffsets(t *testing.T) {
	run(t, roomy, 4, func(t *testing.T, r *rig) {
		r.parts[2].err = kerr.KafkaStorageError
		r.parts[3].err = errors.New("no code")
		req := request(at{0, 0}, at{1, 7}, at{2, 0}, at{3, 0}, at{4, 0})
		got := r.fetch(req)
		expect(t, got, "[0:0 1!OFFSET_OUT_OF_RANGE 2!KAFKA_STORAGE_ERROR 3!UNKNOWN_SERVER_ERROR 4!UNKNOWN_TOPIC_OR_PARTITION]", 0)
		for _, p := range got.parts[1:] {
			equal(t, "offsets", [3]int64{p.HighWatermark, p.Stable, p.LogStart}, [3]int64{-1, -1, -1})
		}

		req.Version = 5
		equal(t, "storage error in version 5", r.fetch(req).parts[2].ErrorCode, kerr.NotLeaderForPartition.Code)
		expect(t, r.fetch(byID(request(at{0, 0}), meta.TopicID{9})), "[0!UNKNOWN_TOPIC_ID]", 0)
	})
}

func TestEpochsGoDownAndDivergenceComesBackAtOnce(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		r.parts[0].diverging = &replica.EpochEnd{Epoch: 2, Offset: 40}
		req := request(at{0, 0})
		req.Topics[0].Partitions[0].CurrentLeaderEpoch, req.Topics[0].Partitions[0].LastFetchedEpoch = 5, 3
		got := r.fetch(req)
		expect(t, got, "[0:0]", 0)
		equal(t, "read", r.parts[0].last, replica.Read{Reader: replica.Reader{AnyReplica: true}, CurrentEpoch: 5, LastFetchedEpoch: 3, LocalStart: -1, Renewed: true, MaxBytes: 1000, AtLeastOne: true})
		equal(t, "diverging", *got.parts[0].Diverging, protocol.EpochEnd{Epoch: 2, Offset: 40})
	})
}

func TestAbortedListIsNullUnlessReadCommitted(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		req := request(at{0, 0})
		equal(t, "null for read_uncommitted", r.fetch(req).parts[0].Aborted == nil, true)
		req.IsolationLevel = ReadCommitted
		equal(t, "null for read_committed", r.fetch(req).parts[0].Aborted == nil, false)
	})
}

// A consumer in a session reads while partitions grow and turn cold and warm. No response breaks a
// limit, and once all is warm it gets every batch in order and knows every high watermark.
func TestSessionDeliversEverythingWithinItsLimits(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newRig(t, roomy, rapid.IntRange(1, 5).Draw(rt, "partitions"))
		c := consumer{rig: r, maxBytes: rapid.Int32Range(0, 3000).Draw(rt, "max bytes"), moved: fromStart(len(r.parts))}
		c.offsets, c.ends = make([]int64, len(r.parts)), make([]int64, len(r.parts))
		pick := rapid.SampledFrom(r.parts)
		rt.Repeat(map[string]func(*rapid.T){
			"append": func(rt *rapid.T) { pick.Draw(rt, "partition").add(rapid.IntRange(1, 1500).Draw(rt, "size")) },
			"flip": func(rt *rapid.T) {
				p := pick.Draw(rt, "partition")
				p.change(func() { p.cold = !p.cold })
			},
			"fetch": c.step,
		})

		for _, p := range r.parts {
			p.cold = false // unannounced, as when a later read retries a download
		}
		for c.step(rt); len(c.moved) > 0; {
			c.step(rt)
		}
		for i, p := range r.parts {
			if end := int64(len(p.batches)); c.offsets[i] != end || c.ends[i] != end {
				rt.Fatalf("partition %d ends at %d, but the consumer is at %d and heard of %d", i, end, c.offsets[i], c.ends[i])
			}
		}
		if r.Close(); r.spans.Load() != 0 || r.watchers() != 0 {
			rt.Fatalf("%d spans and %d watchers are left", r.spans.Load(), r.watchers())
		}
	})
}

type consumer struct {
	*rig
	maxBytes      int32
	id, epoch     int32
	moved         []at
	offsets, ends []int64
}

func (c *consumer) step(t *rapid.T) {
	req := inSession(c.id, c.epoch, c.moved...)
	req.MaxBytes, req.MaxWaitMillis = c.maxBytes, 0
	got := c.fetch(req)
	c.id, c.epoch, c.moved = got.SessionID, c.epoch+1, nil

	total, batches := 0, 0
	for _, p := range got.parts {
		c.ends[p.Index] = p.HighWatermark
		size := 0
		for _, batch := range p.Records.Chunks() {
			if batch[0] != byte(c.offsets[p.Index]) {
				t.Fatalf("partition %d: got batch %d at offset %d", p.Index, batch[0], c.offsets[p.Index])
			}
			c.offsets[p.Index]++
			size, total, batches = size+len(batch), total+len(batch), batches+1
			if batches > 1 && (size > 1000 || total > int(c.maxBytes)) {
				t.Fatalf("%v breaks a limit", got)
			}
		}
		if size > 0 {
			c.moved = append(c.moved, at{p.Index, c.offsets[p.Index]})
		}
	}
}
