package cluster

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// etcdRollback is one way for brokers to meet an etcd from a backup.
type etcdRollback struct {
	short   bool // it runs in the short form too
	running bool // the brokers run meanwhile
	// outrun lifts etcd's revision past any that the brokers have seen, as other
	// users of it do. With compacted, that is what etcdutl's --bump-revision and
	// --mark-compacted do.
	outrun, compacted bool
	sameTopics        bool // only leaders and pointers have changed since the backup
	sleeper           bool // a broker whose disk is no newer than the backup starts first
}

func TestEtcdRolledBackStopsTheBrokersAndNothingIsDeleted(t *testing.T) {
	t.Parallel()
	for name, rollback := range map[string]etcdRollback{
		"under running brokers":                        {running: true, short: true},
		"under running brokers, at a higher revision":  {running: true, outrun: true, sameTopics: true},
		"under running brokers, with history replaced": {running: true, outrun: true, compacted: true},
		"under stopped brokers":                        {},
		"under stopped brokers, at a higher revision":  {outrun: true, sameTopics: true},
		"under a broker that was down since":           {sleeper: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !rollback.short {
				harness.OnlyFull(t)
			}
			t.Parallel()
			rollback.test(t)
		})
	}
}

func (rollback etcdRollback) test(t *testing.T) {
	r := startTieredRig(t, harness.ClusterSpec{Etcd: harness.StartEtcd(t, 1), Cuttable: true})
	orders := r.topic("orders", ledInTurn(0), harness.EvictAtOnce())
	r.write(orders, 8)
	r.awaitAtRest("orders")
	if rollback.sleeper {
		r.Broker(1).Kill()
	}
	restore := r.Etcd.BackUp(t)

	ledgers := []*harness.Ledger{orders}
	if !rollback.sleeper {
		r.lead("orders", ledInTurn(1))
	}
	if !rollback.sameTopics {
		added := r.NewTopicOn("added", [][]int32{{2, 3, 1}})
		r.write(added, 8)
		r.AwaitUploaded("added")
		r.awaitSwept("added")
		ledgers = append(ledgers, added)
	}
	for range 2 { // A single manifest more could be an uncommitted one.
		r.write(orders, 8)
		r.AwaitUploaded("orders")
	}
	r.awaitAtRest("orders")

	if !rollback.running {
		r.Stop()
	}
	for _, b := range r.Brokers {
		r.CutFromEtcd(b)
	}
	r.outliveLeases()
	latest, bringBack := r.etcdRevision(), r.Etcd.BackUp(t)
	before := r.holdings()
	var w *harness.Workload
	if rollback.running {
		w = r.trickle(orders)
		w.AwaitWrites()
	}
	restore()
	if restored := r.etcdRevision(); restored >= latest {
		t.Fatalf("etcd was at revision %d, and is at %d", latest, restored)
	}
	if rollback.outrun {
		r.outrunRevision(latest, rollback.compacted)
	}
	r.Heal()

	const advice = `(?m)^firn: .*restored from a backup.*bring back .*latest data`
	for _, b := range r.Brokers {
		if rollback.running {
			if ended := b.Wait(); ended.Code != 1 {
				t.Fatalf("broker %d exited with %d", b.ID, ended.Code)
			}
			harness.ExpectMatches(t, b.Log(), advice, 1)
		}
	}
	for range harness.Size(1, 2) { // as a supervisor would
		for _, b := range r.Brokers {
			harness.ExpectMatches(t, b.RunToFault(), advice, 1)
		}
	}
	after := r.holdings()
	if gone := slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }); len(gone) > 0 {
		t.Fatalf("these are gone: %v", gone)
	}

	bringBack()
	r.Start()
	if rollback.running {
		w.Finish()
	}
	for _, ledger := range ledgers {
		r.write(ledger, 8)
		r.expectIntact(ledger)
	}
}

// awaitAtRest waits until the brokers have nothing left to upload, evict or delete.
func (r *tieredRig) awaitAtRest(topic string) {
	r.t.Helper()
	r.awaitEvicted(topic, r.Up()...)
	r.awaitSwept(topic)
	description := regexp.MustCompile(`/cluster/\d+\.\d+-`) // up to its nonce
	r.until("the bucket describes one revision", func() bool {
		return len(slices.Compact(description.FindAllString(strings.Join(r.Bucket.Keys(), "\n"), -1))) == 1
	})
}

// holdings returns the names of all objects and of every broker's segments.
func (r *tieredRig) holdings() []string {
	r.t.Helper()
	names := r.Bucket.Keys()
	for _, b := range r.Brokers {
		segments, err := filepath.Glob(filepath.Join(b.LogDirs()[0], "*", "*.log"))
		harness.Check(r.t, err)
		names = append(names, segments...)
	}
	return names
}

func (r *tieredRig) etcdRevision() int64 {
	r.t.Helper()
	etcd := r.Etcd.Client(r.t)
	defer etcd.Close()
	resp, err := etcd.Get(harness.Context(r.t), "/elsewhere")
	harness.Check(r.t, err)
	return resp.Header.Revision
}

// outrunRevision writes outside the cluster's prefix until etcd is well past a revision.
func (r *tieredRig) outrunRevision(revision int64, compact bool) {
	r.t.Helper()
	etcd, ctx := r.Etcd.Client(r.t), harness.Context(r.t)
	defer etcd.Close()
	for range revision + 10 - r.etcdRevision() {
		_, err := etcd.Put(ctx, "/elsewhere", "")
		harness.Check(r.t, err)
	}
	if compact {
		_, err := etcd.Compact(ctx, r.etcdRevision())
		harness.Check(r.t, err)
	}
}
