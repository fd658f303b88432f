package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestConnectChecksTheClusterID(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	cfg := dialing(etcd.addr)
	cfg.ClusterID = "old"
	_, err := Connect(t.Context(), cfg)
	wantError(t, err, "holds no cluster")
	if etcd.has(t, "/firn/cluster") {
		t.Fatal("a cluster was created for log dirs that have one")
	}

	id := connect(t, dialing(etcd.addr)).Image().Cluster.ID
	_, err = Connect(t.Context(), cfg)
	wantError(t, err, "holds cluster "+id)
	if joined := connect(t, dialing(etcd.addr)).Image().Cluster.ID; joined != id {
		t.Errorf("new log dirs joined cluster %s, want %s", joined, id)
	}

	cfg = dialing(etcd.addr)
	cfg.Prefix = "/firn2"
	if connect(t, cfg).Image().Cluster.ID == id {
		t.Error("two prefixes share a cluster")
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	running := connect(t, dialing(etcd.addr))
	_, err := etcd.Put(t.Context(), "/firn/cluster", `{"version":3}`)
	check(t, err)
	<-running.Done()
	wantError(t, running.Err(), "run a newer Firn")
	_, err = Connect(t.Context(), dialing(etcd.addr))
	wantError(t, err, "run a newer Firn")
}

func TestConnectWaitsForEtcd(t *testing.T) {
	t.Parallel()
	proxy := startProxy(t, startExternal(t).addr)
	proxy.setCut(true)
	var log journal
	cfg := dialing(proxy.addr)

	short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := Connect(short, cfg)
	wantError(t, err, proxy.addr)
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("%v should be both the context's error and Kafka's", err)
	}

	cfg.Logger = log.logger()
	connected := make(chan error)
	go func() {
		c, err := Connect(t.Context(), cfg)
		if err == nil {
			err = c.Close()
		}
		connected <- err
	}()
	eventually(t, "the log says so", func() bool { return strings.Contains(log.String(), proxy.addr+" is not available") })
	proxy.setCut(false)
	check(t, <-connected)
}

func TestChangesWaitForAnEtcdAtItsQuota(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	var log journal
	cfg := dialing(etcd.addr)
	cfg.Logger = log.logger()
	c := broker(t, cfg, registration(1, "a"))
	alarm := func(action etcdserverpb.AlarmRequest_AlarmAction) {
		_, err := etcd.server.Server.Alarm(t.Context(), &etcdserverpb.AlarmRequest{Action: action, Alarm: etcdserverpb.AlarmType_NOSPACE})
		check(t, err)
	}

	alarm(etcdserverpb.AlarmRequest_ACTIVATE)
	result := make(chan error, 1)
	go func() {
		_, _, err := c.CreateTopic(t.Context(), "orders", onBroker(1, 1), nil)
		result <- err
	}()
	eventually(t, "the log says what to do", func() bool { return strings.Contains(log.String(), "disarm its alarm") })
	wantError(t, c.Trouble(), "is full")

	limited, cancel := context.WithTimeout(t.Context(), 10*patience)
	defer cancel()
	_, _, err := c.CreateTopic(limited, "hasty", onBroker(1, 1), nil)
	wantError(t, err, "is full: it has reached its quota")
	if !errors.Is(err, kerr.RequestTimedOut) || !errors.Is(err, context.DeadlineExceeded) || limited.Err() != nil {
		t.Errorf("%v should be a timeout that came early", err)
	}
	_, err = c.NextProducerID(t.Context())
	check(t, err)

	alarm(etcdserverpb.AlarmRequest_DEACTIVATE)
	check(t, <-result)
	check(t, c.Trouble())
}

func TestSyncPassesOtherPeoplesRevisions(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]Config{"embedded": embedded(t), "external": dialing(startExternal(t).addr)} {
		c := connect(t, cfg)
		put, err := c.etcd.Put(t.Context(), "/elsewhere", "x")
		check(t, err)
		im, err := c.Sync(t.Context())
		check(t, err)
		if im.Revision < put.Header.Revision {
			t.Errorf("%s: synced to revision %d, want %d", name, im.Revision, put.Header.Revision)
		}
	}
}

func TestMirrorCatchesUpPastCompaction(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	writer := broker(t, dialing(etcd.addr), registration(1, "a"))
	kept, dropped := create(t, writer, "kept", 1), create(t, writer, "dropped", 1)
	proxy := startProxy(t, etcd.addr)
	reader := connect(t, dialing(proxy.addr))
	before := reader.Image()

	proxy.setCut(true)
	_, err := writer.DeleteTopic(t.Context(), dropped)
	check(t, err)
	added := create(t, writer, "added", 1)
	check(t, writer.Close())
	last, err := etcd.Put(t.Context(), "/elsewhere", "x")
	check(t, err)
	_, err = etcd.Compact(t.Context(), last.Header.Revision, clientv3.WithCompactPhysical())
	check(t, err)
	proxy.setCut(false)

	eventually(t, "the mirror has caught up", func() bool { return reader.Image().TopicByID(added) != nil })
	im := reader.Image()
	if im.TopicByID(dropped) != nil || !im.Deleted(dropped) || im.Broker(1).Live {
		t.Error("a deletion was missed")
	}
	if im.TopicByID(kept) != before.TopicByID(kept) {
		t.Error("an unchanged topic has a new address")
	}
	later := create(t, broker(t, dialing(etcd.addr), registration(1, "a")), "later", 1)
	eventually(t, "it follows again", func() bool { return reader.Image().TopicByID(later) != nil })
}
