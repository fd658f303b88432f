package main

import (
	"fmt"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	// sameTarget is how much more a long log may cost and still count as "as at 100".
	sameTarget = 1.5
	// seekTarget is the block, its index, and a page from each of the two levels that
	// a manifest has at up to half a million segments.
	seekTarget = 4

	// buildStride is how many segments are written at a time, while those before them upload.
	buildStride = 256
	commitPoll  = 2 * time.Millisecond
	memoryDisk  = "/dev/shm"
)

var (
	longCommit      = gauge{"Roll to commit", millis}
	longEarlyCommit = gauge{"Roll to commit, just after a start", millis}
	longFirstRecord = gauge{"Start to the first cold record", millis}
	longFirstCommit = gauge{"Start to the first commit", millis}
	longSeek        = gauge{"Cold seek", gets}
	longSeekTime    = gauge{longSeek.measure, millis}
	longMemory      = gauge{"Peak memory of a start and a listing", memory}
	longEtcd        = gauge{"The partition in etcd", figure{"size", "bytes", func(s sample) float64 { return float64(s.bytes) }}}
)

func (b *bench) segments(t *scope) {
	g := b.growthOf(b.segmentScale, "segments")
	var logs []*longLog
	var entries []*entry
	for _, size := range g.scale {
		l := b.buildLongLog(t, size)
		logs = append(logs, l)
		for _, step := range []struct {
			gauge
			turn func(*scope) sample
		}{
			{longFirstCommit, l.firstCommitTurn}, {longEarlyCommit, l.commitTurn},
			{longFirstRecord, l.firstRecordTurn}, {longSeek, l.seekTurn}, {longCommit, l.commitTurn},
		} {
			e := g.entry(step.measure, size)
			e.turn, entries = step.turn, append(entries, e)
		}
	}
	takeTurns(t, entries, 0, b.rounds)
	for i, l := range logs {
		g.add(t, longMemory.measure, g.scale[i], sample{resident: resident(t, l.Process().PID(), residentPeak)})
		g.add(t, longEtcd.measure, g.scale[i], sample{bytes: l.etcdBytes(t)})
	}
	g.table("Many cold segments", longCommit, longEarlyCommit, longEtcd, longFirstRecord, longFirstCommit, longSeek, longSeekTime, longMemory)
	g.wantRatio(atMost(sameTarget), longCommit, longEtcd, longFirstRecord, longFirstCommit)
	g.wantRatio(atMost(g.work()), longMemory)
	g.want(longSeek, atMost(seekTarget))
}

// A longLog is a broker with one partition, in which each batch is a segment.
type longLog struct {
	*harness.Broker
	load
	etcd    *harness.Etcd
	proxy   *storeproxy.Proxy
	batches int64 // the last is the active segment, and the others are cold
}

// buildLongLog has a broker make every segment, with its data in memory and nothing
// between it and the store. Then the data moves to the disk, and the store behind its link.
func (b *bench) buildLongLog(t *scope, segments int) *longLog {
	store := startMemoryStore(t)
	l := &longLog{load: newLoad("long", 1), etcd: harness.StartEtcd(t, 1, "--unsafe-no-fsync=false"), proxy: storeproxy.Start(t, store.Listener.Addr().String())}
	l.proxy.SetLink(storeproxy.S3Like())
	bucket := harness.Bucket{Name: memoryBucket, Driver: b.driver, Server: &harness.MinIO{URL: store.URL}}
	nursery, err := os.MkdirTemp(memoryDisk, "firn-bench-")
	t.must("make a directory in memory", err)
	t.Cleanup(func() { t.must("clean up", os.RemoveAll(nursery)) })
	l.Broker = harness.NewBroker(t, l.etcd.NewPrefix(), bucket.Settings())
	home := l.LogDirs()[0]

	l.Settings["log.dirs"] = nursery
	delete(l.Settings, "log.retention.check.interval.ms")
	l.Start()
	l.CreateTopic(l.topic, 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	l.Offsets(l.topic, harness.Latest)
	for l.batches <= int64(segments) {
		before := l.batches
		t.within(func(t *scope) {
			l.write(t, min(buildStride, int64(segments)+1-before))
			l.awaitTiered(t, before-1)
		})
	}
	l.AwaitEvicted(l.topic)
	l.Stop()

	t.must("move the log dir", os.CopyFS(home, os.DirFS(nursery)))
	l.Settings["log.dirs"], l.Settings["remote.storage.endpoint"] = home, l.proxy.URL
	delete(l.Settings, "remote.storage.delete.delay.ms") // the harness's would have the bucket listed again and again
	l.Start()
	l.awaitListed(t)
	return l
}

func (l *longLog) write(t *scope, batches int64) {
	more := l.load
	more.first = l.offset(l.batches)
	written, err := more.fill(dial(t, l.Addr), l.bytes(batches))
	t.must("fill "+l.topic, err)
	l.batches += written
}

func (l *longLog) awaitTiered(t *scope, batches int64) {
	for ctx := harness.Context(t); l.Offsets(l.topic, harness.LatestTiered)[0]+1 < l.offset(batches); time.Sleep(commitPoll) {
		t.must("wait for a commit", ctx.Err())
	}
}

// relaunch stops the broker and starts it again. It returns when the start began.
func (l *longLog) relaunch() time.Time {
	l.AwaitEvicted(l.topic)
	l.Stop()
	l.proxy.Forget()
	began := time.Now()
	l.Start()
	return began
}

func (l *longLog) fetch(t *scope, batch int64) {
	_, err := l.reader(dial(t, l.Addr), l.batches).fetch(batch)
	t.must("read a cold record", err)
}

func (l *longLog) firstRecordTurn(t *scope) sample {
	began := l.relaunch()
	l.fetch(t, 0)
	return since(began)
}

// seekTurn follows firstRecordTurn, so the manifest is at hand and nothing else is.
// It waits for the leader's listing to end, which would slow the turns after it too.
func (l *longLog) seekTurn(t *scope) sample {
	l.awaitListed(t)
	l.proxy.Forget()
	began := time.Now()
	l.fetch(t, l.batches/2)
	s := since(began)
	if s.gets = len(l.proxy.Requests(storeproxy.Ops(storeproxy.Get))); len(l.proxy.Requests(segmentGets(l.topic))) == 0 {
		t.Fatalf("the seek was not cold")
	}
	return s
}

func (l *longLog) firstCommitTurn(t *scope) sample {
	began := l.relaunch()
	l.commitTurn(t)
	return since(began)
}

// commitTurn writes a batch, which rolls the segment before it.
func (l *longLog) commitTurn(t *scope) sample {
	began := time.Now()
	l.write(t, 1)
	l.awaitTiered(t, l.batches-1)
	return since(began)
}

// awaitListed waits until the leader has listed the partition's objects, and has then left the
// store alone for a moment. If the manifest has pages, it ends by asking for unfinished uploads.
func (l *longLog) awaitListed(t *scope) {
	const moment, unpagedSegments = 250 * time.Millisecond, 191
	last := storeproxy.List
	if l.batches-1 > unpagedSegments {
		last = storeproxy.ListUploads
	}
	harness.Eventually(t, "the leader has listed "+l.topic, func() error {
		all := l.proxy.Requests()
		if len(l.proxy.Requests(storeproxy.Ops(last), storeproxy.Key("/"+l.topic+"-"))) == 0 || time.Since(all[len(all)-1].Began) < moment {
			return fmt.Errorf("it has made %d requests", len(all))
		}
		return nil
	})
}

// etcdBytes sums the keys and values that describe the broker's only partition.
func (l *longLog) etcdBytes(t *scope) (bytes int64) {
	resp, err := l.etcd.Client(t).Get(harness.Context(t), l.Settings["etcd.prefix"]+"/partitions/", clientv3.WithPrefix())
	t.must("read etcd", err)
	if len(resp.Kvs) == 0 {
		t.Fatalf("etcd has no key of %s", l.topic)
	}
	for _, kv := range resp.Kvs {
		bytes += int64(len(kv.Key) + len(kv.Value))
	}
	return bytes
}
