package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	disasterTopic      = "ledger"
	disasterPartitions = 20
	disasterGroups     = 20
	// disasterTick is how often each partition is written to, and each group commits.
	disasterTick        = 20 * time.Millisecond
	disasterRecordBytes = 1000
)

// disaster kills a broker under load, wipes its disk and its etcd, and restores it from the bucket.
func (b *bench) disaster(t *scope) {
	var records, offsets []sample
	round := 0
	e := &entry{load: "A disaster", server: &contestant{name: "Firn"}, turn: func(t *scope) sample {
		// The rounds strike at different moments of the uploads' cycle.
		round++
		lostRecords, lostOffsets := b.disasterTurn(t, 2*b.uploadInterval+time.Duration(round)*b.uploadInterval/time.Duration(b.rounds))
		records, offsets = append(records, lostRecords), append(offsets, lostOffsets)
		return sample{elapsed: max(lostRecords.elapsed, lostOffsets.elapsed)}
	}}
	takeTurns(t, []*entry{e}, 0, b.rounds)

	lost := figure{"lost", "s", seconds.of}
	worst := figure{"most lost", "s", seconds.of}
	entries := []*entry{
		{load: fmt.Sprintf("Records of %d partitions, interval %s", disasterPartitions, b.uploadInterval), server: e.server, samples: records},
		{load: fmt.Sprintf("Offsets of %d groups, interval %s", disasterGroups, b.uploadInterval), server: e.server, samples: offsets},
	}
	b.report.figures("A disaster", entries, lost, putRate)
	for _, e := range entries { // It is a bound, so the worst round counts.
		s := slices.MaxFunc(e.samples, func(a, b sample) int { return cmp.Compare(a.elapsed, b.elapsed) })
		b.report.want(once(e.load, e.server, s), worst, atMost(2*b.uploadInterval.Seconds()))
	}
}

// disasterTurn returns, of each, how long before the disaster the first that is lost was sent.
func (b *bench) disasterTurn(t *scope, after time.Duration) (records, offsets sample) {
	f := b.startFirn(t, harness.Settings{"remote.upload.interval.ms": strconv.FormatInt(b.uploadInterval.Milliseconds(), 10)})
	ledger := f.NewTopic(disasterTopic, disasterPartitions)
	w := &ticker{ledger: ledger, client: f.Client()}
	harness.Eventually(t, "the coordinators are loaded", func() error { return w.commit(harness.Context(t), 0) })
	f.proxy.Forget()

	ctx, cancel := context.WithCancel(t.ctx)
	ended := make(chan error, 1)
	go func() { ended <- w.run(ctx) }()
	select {
	case err := <-ended:
		t.Fatalf("the load ended before the disaster: %v", err)
	case <-time.After(after):
	}
	struck := time.Now()
	f.Kill()
	cancel()
	w.client.Close() // or it would send its last records again, to the restored broker
	<-ended
	puts := func(dir string) float64 {
		return float64(len(f.proxy.Requests(storeproxy.Ops(storeproxy.Put), storeproxy.Key(dir)))) / after.Minutes()
	}
	records.putsPerMinute, offsets.putsPerMinute = puts("/topics/"), puts("/groups/")

	f.WipeDisk()
	f.Restore()
	f.Start()
	kept := harness.Offsets{}
	f.Scan(disasterTopic, ledger.Start(), func(r *kgo.Record) {
		if want := kept[r.Partition]; r.Offset != want || string(r.Key) != strconv.FormatInt(want, 10) {
			t.Fatalf("partition %d has record %s at offset %d, where record %d belongs", r.Partition, r.Key, r.Offset, want)
		}
		kept[r.Partition]++
	})
	for p := range int32(disasterPartitions) {
		records.elapsed = max(records.elapsed, lostTime(w.written, kept[p], struck))
	}
	admin := kadm.NewClient(f.Client())
	for g := range disasterGroups {
		fetched, err := admin.FetchOffsets(harness.Context(t), strconv.Itoa(g))
		t.must("fetch a restored group's offsets", errors.Join(err, fetched.Error()))
		for p := range int32(disasterPartitions) {
			o, _ := fetched.Lookup(disasterTopic, p)
			offsets.elapsed = max(offsets.elapsed, lostTime(w.committed, o.At, struck))
		}
	}
	return records, offsets
}

// lostTime returns how long before the disaster the tick after the first kept ones was sent.
func lostTime(sent []time.Time, kept int64, struck time.Time) time.Duration {
	if kept >= int64(len(sent)) {
		return 0
	}
	return max(0, struck.Sub(sent[kept]))
}

// A ticker writes one record to every partition in each tick, and then has every group commit past it.
type ticker struct {
	ledger *harness.Ledger
	client *kgo.Client
	// By tick: when its records, and its commits, were sent.
	written, committed []time.Time
}

func (w *ticker) run(ctx context.Context) error {
	for tick := int64(1); ; tick++ {
		next := time.After(disasterTick)
		var records []*kgo.Record
		for p := range int32(disasterPartitions) {
			records = append(records, w.ledger.Next(p, disasterRecordBytes))
		}
		w.written = append(w.written, time.Now())
		if err := w.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		w.committed = append(w.committed, time.Now())
		if err := w.commit(ctx, tick); err != nil {
			return err
		}
		<-next
	}
}

func (w *ticker) commit(ctx context.Context, offset int64) error {
	var offsets kadm.Offsets
	for p := range int32(disasterPartitions) {
		offsets.AddOffset(disasterTopic, p, offset, -1)
	}
	for g := range disasterGroups {
		if err := kadm.NewClient(w.client).CommitAllOffsets(ctx, strconv.Itoa(g), offsets); err != nil {
			return err
		}
	}
	return nil
}
