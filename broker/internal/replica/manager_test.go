package replica

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// node is broker 1's replicas on a real disk. The test applies each image itself.
type node struct {
	*Manager
	t    *testing.T
	etcd *metatest.Store
	dir  string
	self meta.Member
	stop func()
}

func (n *node) Image() *meta.Image       { return n.etcd.Image }
func (n *node) Changed() <-chan struct{} { return nil }

func (n *node) Trouble() error { return nil }

func (n *node) ChangeISRs(context.Context, []meta.ISRChange) (int64, error) {
	return 0, errors.ErrUnsupported
}

// noCatalog is the catalog of a cluster that has uploaded nothing.
type noCatalog struct{ tier.Catalog }

func (noCatalog) Pointers(context.Context) (map[tier.ID]tier.Pointer, error) { return nil, nil }

func newNode(t *testing.T) *node {
	n := &node{t: t, etcd: metatest.New(), dir: t.TempDir()}
	n.etcd.Start(2, false)
	n.start()
	t.Cleanup(func() { n.stop() })
	return n
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (n *node) start() {
	settings := must(config.Load("", nil, []string{"log.dirs=" + n.dir, "log.dirs.min.free.bytes=0", "log.cleaner.threads=0"}))
	cfg := settings.Tier
	cfg.NodeID, cfg.Store = 1, must(store.Open(settings.Store))
	engine := must(tier.Open(cfg))
	n.is(engine.Join(tier.Cluster{ID: n.Image().Cluster.ID, Revision: RevisionOf(n.Image())}, noCatalog{}), nil)
	scheduler := retention.Start(settings.Retention, engine.Disks, nil)
	n.stop = func() {
		n.Close()
		scheduler.Close()
		n.is(errors.Join(engine.Close(1), engine.Unlock()), nil)
	}
	n.Manager = must(Open(Config{Settings: settings, Cluster: n, Logger: slog.New(slog.DiscardHandler), Engine: engine, Retention: scheduler}))
	n.process = n.etcd.Start(1, n.Intact())
	n.self = n.process.Member()
	n.etcd.Commit(n.Image().Broker(1).Campaign())
	n.catchUp()
}

func (n *node) catchUp() { n.is(n.apply(n.Image(), n.self), nil) }

func (n *node) elect(leader meta.Member, isr ...meta.Member) {
	n.etcd.Elect("orders", 0, leader, isr...)
	n.catchUp()
}

func (n *node) create(name string, replicas ...[]int32) *Partition {
	n.etcd.Create(name, replicas...)
	n.catchUp()
	return must(n.Partition(name, 0))
}

func (n *node) is(err, want error) {
	n.t.Helper()
	if !errors.Is(err, want) {
		n.t.Fatalf("got %v, want %v", err, want)
	}
}

func (n *node) holds(want string) {
	n.t.Helper()
	var names []string
	for _, path := range must(filepath.Glob(filepath.Join(n.dir, "*-*"))) {
		name, _, stray := strings.Cut(filepath.Base(path), ".")
		if stray {
			name += "(stray)"
		}
		names = append(names, name)
	}
	if got := strings.Join(names, " "); got != want {
		n.t.Fatalf("the log dir holds %q, want %q", got, want)
	}
}

func oneRecord() []byte {
	return record.Build(record.None, nil, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("v")})
}

func TestLookupsAnswerWithKafkasErrors(t *testing.T) {
	n := newNode(t)
	n.create("orders", []int32{1}, []int32{2})
	n.holds("orders-0")
	for index, want := range map[int32]error{0: nil, 1: kerr.NotLeaderForPartition, 2: kerr.UnknownTopicOrPartition, -1: kerr.UnknownTopicOrPartition} {
		_, err := n.Partition("orders", index)
		n.is(err, want)
		_, err = n.PartitionByID(n.Image().Topic("orders").ID, index)
		n.is(err, want)
	}
	_, err := n.Partition("other", 0)
	n.is(err, kerr.UnknownTopicOrPartition)
	_, err = n.PartitionByID(meta.TopicID{9}, 0)
	n.is(err, kerr.UnknownTopicID)
}

func TestARestartedBrokerLeadsOnlyInANewEpoch(t *testing.T) {
	n := newNode(t)
	must(n.create("orders", []int32{1}).Append(oneRecord(), acksAll))
	n.stop()
	n.start()
	p := must(n.Partition("orders", 0))
	_, err := p.Append(oneRecord(), acksAll)
	n.is(err, kerr.NotLeaderForPartition)

	n.elect(n.self, n.self)
	for epoch, want := range map[int32]error{anyEpoch: nil, 0: kerr.FencedLeaderEpoch, 1: nil, 2: kerr.UnknownLeaderEpoch} {
		_, err = p.Read(Read{Offset: 1, CurrentEpoch: epoch, LastFetchedEpoch: anyEpoch})
		n.is(err, want)
	}
	must(p.Append(oneRecord(), acksAll))
	f := must(p.Read(Read{Offset: 2, CurrentEpoch: 1, LastFetchedEpoch: 0}))
	if f.Diverging == nil || *f.Diverging != (EpochEnd{Epoch: 0, Offset: 1}) {
		t.Errorf("a reader that is past the end of epoch 0 got %+v", f)
	}
}

func TestNothingIsCommittedThatAnotherInSyncReplicaLacks(t *testing.T) {
	n := newNode(t)
	p, both := n.create("orders", []int32{1, 2}), []meta.Member{n.self, n.Image().Broker(2).Member()}
	n.elect(n.self, both...)
	one, all := must(p.Append(oneRecord(), 1)), must(p.Append(oneRecord(), acksAll))
	if latest := must(p.ListOffset(t.Context(), Latest, anyEpoch)); one.Pending || !all.Pending || latest.Offset != 0 {
		t.Fatalf("acks=1 got %+v, acks=all %+v, and the latest offset is %d", one, all, latest.Offset)
	}

	n.elect(n.self, both...)
	n.is(p.Await(t.Context(), all), kerr.NotLeaderForPartition)
	_, err := p.ListOffset(t.Context(), Latest, anyEpoch)
	n.is(err, kerr.OffsetNotAvailable)
}

func TestATopicThatIsMadeAgainStartsEmpty(t *testing.T) {
	n := newNode(t)
	old := n.create("orders", []int32{1}, []int32{1})
	must(old.Append(oneRecord(), acksAll))
	n.etcd.Commit(n.Image().Topic("orders").Delete())
	if a := must(n.create("orders", []int32{1}).Append(oneRecord(), acksAll)); a.BaseOffset != 0 {
		t.Errorf("its first record has offset %d", a.BaseOffset)
	}
	_, err := old.Append(oneRecord(), acksAll)
	n.is(err, kerr.NotLeaderForPartition)
	n.holds("orders-0")
}

func TestATopicThatEtcdLosesKeepsItsFiles(t *testing.T) {
	n := newNode(t)
	n.create("orders", []int32{1})
	n.etcd.Commit(meta.Change{Writes: []meta.Write{{Op: meta.Delete, Key: "topics/orders"}}})
	n.catchUp()
	n.holds("orders-0(stray)")
}

func TestAStartRemovesOnlyWhatATombstoneNames(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"deleted", "forgotten", "kept"} {
		n.create(name, []int32{1})
	}
	n.stop()
	forgotten := n.Image().Topic("forgotten")
	n.etcd.Commit(n.Image().Topic("deleted").Delete())
	n.etcd.Commit(forgotten.Delete())
	n.etcd.Commit(n.Image().RemoveTombstone(forgotten.ID))
	n.is(os.Mkdir(filepath.Join(n.dir, "unborn-0"), 0o755), nil)
	n.start()
	n.holds("forgotten-0(stray) kept-0")
}
