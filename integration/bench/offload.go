package main

import (
	"context"
	"strconv"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	offloadShare = 0.65 // of the limit's rate
	offloadPoll  = 5 * time.Millisecond
)

// offload produces until all is in plain MinIO and has left the disk. Each turn has a
// MinIO of its own, which would keep deleted objects for minutes.
func (b *bench) offload(t *scope) {
	const name = "Produce until tiered and evicted"
	limit, object := &contestant{name: "Limit"}, randomObject()
	entries := []*entry{
		{load: name, server: &contestant{name: "Firn"}, turn: b.offloadTurn},
		{load: name, server: limit, turn: func(t *scope) sample {
			minio := harness.StartMinIO(t)
			m := newMover(t, minio.URL, minio.NewBucket(t, b.driver))
			return b.timed(t, limit, func() (int64, error) { return m.upload(harness.Context(t), object, int(b.topicBytes/putBytes)) })
		}},
	}
	b.alternate(t, entries)
	b.report.figures(name, entries, rate, cpuPerGB)
	b.report.wantOf(entries[0], rate, atLeast(offloadShare), entries[1])
}

// offloadTurn fills its segments exactly, and then closes the last with one more batch.
func (b *bench) offloadTurn(t *scope) sample {
	f := b.newFirn(t)
	f.Settings["remote.storage.endpoint"] = f.bucket.Server.URL
	f.Start()
	l := newLoad("offload", storedKilobytes)
	batches := b.topicBytes / coldSegments / l.bytes(1) * coldSegments
	f.CreateTopic(l.topic, 1, harness.EvictAtOnce(), harness.Settings{"segment.bytes": strconv.FormatInt(l.bytes(batches/coldSegments), 10)})
	f.Offsets(l.topic, harness.Latest)

	w := dial(t, f.Addr)
	s := b.timed(t, f.contestant(), func() (int64, error) {
		_, err := l.fill(w, l.bytes(batches+1))
		for ctx := harness.Context(t); err == nil && len(f.LocalSegments(l.topic, 0)) > 1; err = context.Cause(ctx) {
			time.Sleep(offloadPoll)
		}
		return l.bytes(batches), err
	})
	t.must("read back from the bucket", l.consume(w, batches+1, 1))
	return s
}
