package main

import (
	"strconv"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	coldShare     = 0.7 // of the limit's rate
	coldCPUPerGB  = 1.5
	coldGetsPerGB = 120

	coldSegments = 4 // so that a consumer crosses segment ends
)

// An archive is a broker with a topic that is all in the bucket. Kafka has no part
// in its scenarios, as it ships no back end for an object store.
type archive struct {
	tiered
	load
	batches int64
}

func (b *bench) coldTopic() *archive {
	if b.archive == nil {
		const topic = "cold"
		a := &archive{tiered: b.startFirn(b.root)}
		a.proxy.SetLink(storeproxy.Link{}) // the uploads are not measured
		a.CreateTopic(topic, 1, harness.Settings{"segment.bytes": strconv.FormatInt(b.topicBytes/coldSegments+mib, 10)})
		a.load, a.batches = filled(b.root, a.Addr, topic, b.topicBytes)
		a.MakeCold(topic)
		a.proxy.SetLink(storeproxy.S3Like())
		b.archive = a
	}
	return b.archive
}

// reopen restarts the broker, which empties its cache, and has it reach the store at url.
func (a *archive) reopen(url string) {
	a.Settings["remote.storage.endpoint"] = url
	a.Restart()
	a.Offsets(a.topic, harness.Latest)
	a.proxy.Forget()
}

func (b *bench) cold(t *scope) {
	a, limit := b.coldTopic(), &contestant{name: "Limit"}
	var entries []*entry
	for _, link := range []struct{ name, url string }{{"Cold consume", a.proxy.URL}, {"Cold consume, plain MinIO", a.bucket.Server.URL}} {
		entries = append(entries, &entry{load: link.name, server: a.contestant(), turn: func(t *scope) sample {
			return b.coldTurn(t, a, link.url)
		}}, &entry{load: link.name, server: limit, turn: func(t *scope) sample {
			m := newMover(t, link.url, a.bucket)
			ranges := m.ranges(t, a.bucket.Segments(a.topic, 0))
			return b.timed(t, limit, func() (int64, error) { return m.download(harness.Context(t), ranges) })
		}})
	}
	b.alternate(t, entries)
	b.report.figures("Cold consume", entries, rate, cpuPerGB, getsPerGB)
	b.report.wantOf(entries[0], rate, atLeast(coldShare), entries[1])
	b.report.want(entries[0], cpuPerGB, atMost(coldCPUPerGB))
	b.report.want(entries[0], getsPerGB, atMost(coldGetsPerGB))
}

// coldTurn has one fetch in flight, as a real consumer does: all reading ahead
// is the broker's.
func (b *bench) coldTurn(t *scope, a *archive, url string) sample {
	a.reopen(url)
	w := dial(t, a.Addr)
	s := b.timed(t, a.contestant(), func() (int64, error) { return a.bytes(a.batches), a.consume(w, a.batches, 1) })
	if url == a.proxy.URL {
		s.gets = a.countGets(t, s.bytes)
	}
	return s
}

// countGets returns the topic's GETs since the proxy last forgot, which must have asked for so many
// bytes of records. What was asked for counts, as a request's record may close after its
// last byte is read.
func (a *archive) countGets(t *scope, bytes int64) int {
	var downloaded int64
	for _, r := range a.proxy.Requests(segmentGets(a.topic)) {
		downloaded += r.To - r.From
	}
	if downloaded < bytes {
		t.Fatalf("the read was not cold: of its %d bytes, only %d came from the store", bytes, downloaded)
	}
	return len(a.proxy.Requests(storeproxy.Ops(storeproxy.Get), storeproxy.Key(`/topics/`+a.topic)))
}

func segmentGets(topic string) storeproxy.Match {
	return storeproxy.All(storeproxy.Ops(storeproxy.Get), segmentKeys(topic))
}

// segmentKeys matches the objects that hold the records of topics whose names start with prefix.
func segmentKeys(prefix string) storeproxy.Match {
	return storeproxy.Key(`/topics/` + prefix + `.*\.log$`)
}
