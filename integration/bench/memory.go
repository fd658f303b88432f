package main

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	idleTarget = 0.15     // of Kafka's
	aboveCache = 200 * mb // at the peak
)

// idle reads the brokers' memory after a start, with a topic and no load.
func (b *bench) idle(t *scope) {
	for _, c := range b.contestants().brokers() {
		c.newTopic(t)
	}
	time.Sleep(b.rest)
	b.compareMemory(t, "Memory when idle", residentNow, idleTarget)
}

func (b *bench) compareMemory(t *scope, name, line string, target float64) {
	var entries []*entry
	for _, c := range b.contestants().brokers() {
		entries = append(entries, once(name, c, sample{resident: resident(t, c.pids[0], line)}))
	}
	b.report.figures(name, entries, memory)
	b.report.wantOf(entries[0], memory, atMost(target), entries[1])
}

// peak reads the most memory that a broker ever held, after a life in which it
// uploaded two whole segments at once while a consumer read a third, cold.
func (b *bench) peak(t *scope) {
	const coldTopic, uploadPrefix = "cold", "upload"
	f := b.startFirn(t, harness.Settings{
		"log.segment.bytes":          strconv.FormatInt(b.segmentBytes, 10),
		"remote.storage.cache.bytes": strconv.FormatInt(b.cacheBytes, 10),
	})
	closesSegment := b.segmentBytes + 1
	f.CreateTopic(coldTopic, 1, harness.EvictAtOnce())
	l, batches := filled(t, f.Addr, coldTopic, closesSegment)

	// These are not tiered until all is ready, and then their uploads are held
	// until the consumer's first download.
	uploads := []string{uploadPrefix + "1", uploadPrefix + "2"}
	for _, topic := range uploads {
		f.CreateTopic(topic, 1, harness.Settings{"remote.storage.enable": "false"})
		filled(t, f.Addr, topic, closesSegment)
	}
	f.AwaitEvicted(coldTopic)
	hold := f.proxy.Inject(storeproxy.Fault{Hold: true}, storeproxy.Writes(), segmentKeys(uploadPrefix))
	for _, topic := range uploads {
		f.AlterTopic(topic, harness.Settings{"remote.storage.enable": "true"})
		harness.Eventually(t, "the upload of "+topic+" begins", func() error {
			if len(f.proxy.Requests(storeproxy.Writes(), segmentKeys(topic))) == 0 {
				return errors.New("the store has not heard of it")
			}
			return nil
		})
	}
	f.proxy.Inject(storeproxy.Fault{Before: func(storeproxy.Request) { hold.Lift() }}, segmentGets(coldTopic), storeproxy.First(1))

	w := dial(t, f.Addr) // whose deadline bounds the loop
	for waiting := true; waiting; {
		t.must("read cold", l.consume(w, batches, 1))
		waiting = slices.ContainsFunc(uploads, func(topic string) bool { return f.Offsets(topic, harness.LatestTiered)[0] < 0 })
	}

	name := "Peak memory, uploading and reading cold, with a cache of " + humanize.IBytes(uint64(b.cacheBytes))
	e := once(name, f.contestant(), sample{resident: resident(t, f.Process().PID(), residentPeak)})
	b.report.figures("Memory under tiering", []*entry{e}, memory)
	b.report.want(e, memory, atMost(float64(b.cacheBytes+aboveCache)/mb))
}
