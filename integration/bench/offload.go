package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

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
	object := randomObject()
	entries := []*entry{
		{load: name, server: &contestant{name: "Firn"}, turn: b.offloadTurn},
		{load: name, server: &contestant{name: "Limit"}, turn: func(t *scope) sample { return b.putTurn(t, object, false) }},
		{load: name, server: &contestant{name: "Limit with a local copy"}, turn: func(t *scope) sample { return b.putTurn(t, object, true) }},
	}
	b.alternate(t, entries)
	b.report.figures(name, entries, rate, cpuPerGB)
	for _, limit := range entries[1:] {
		b.report.wantOf(entries[0], rate, atLeast(offloadShare), limit)
	}
}

// putTurn only uploads or, like any broker, also writes and syncs the same bytes on the
// disk that it shares with MinIO.
func (b *bench) putTurn(t *scope, object []byte, local bool) sample {
	minio, copies, dir := harness.StartMinIO(t), int(b.topicBytes/putBytes), t.TempDir()
	m := newMover(t, minio.URL, minio.NewBucket(t, b.driver))
	return b.timed(t, new(contestant), func() (int64, error) {
		var writing errgroup.Group
		if local {
			writing.Go(func() error { return writeDurably(filepath.Join(dir, "log"), object, copies) })
		}
		sent, err := m.upload(harness.Context(t), object, copies)
		return sent, errors.Join(err, writing.Wait())
	})
}

func writeDurably(path string, object []byte, copies int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for ; copies > 0 && err == nil; copies-- {
		_, err = f.Write(object)
	}
	return errors.Join(err, f.Sync(), f.Close())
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
