package cluster

import (
	"errors"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/broker/internal/meta"
)

func TestRestartTakesOverAtOnceAndLeadsNothing(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr) // its leases last an hour
	old := broker(t, cfg, registration(1, "a"))
	id := create(t, old, "orders", 1)
	crash(old)

	c := connect(t, cfg)
	self, err := c.Register(t.Context(), registration(1, "a"))
	check(t, err)
	im := c.Image()
	if self == old.Self() || !im.Live(self) || !c.Controls(im) {
		t.Fatalf("%+v after %+v: live %v, controller %v", self, old.Self(), im.Live(self), c.Controls(im))
	}
	if leader := im.TopicByID(id).Partitions[0].Leader; leader != meta.NoLeader {
		t.Errorf("leader %+v before any election", leader)
	}
	if err := c.CommitLogStart(t.Context(), id, 0, 0, 5); !errors.Is(err, ErrFenced) {
		t.Errorf("a write in the old process's epoch: %v", err)
	}

	check(t, c.Close())
	if im := connect(t, cfg).Image(); im.Controller != meta.NoBroker || im.Broker(1).Live {
		t.Error("Close left the broker live, or controller")
	}
}

func TestSecondLiveBrokerWithTheSameIDIsRefused(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	cfg.SessionTimeout = 2 * time.Second
	first := broker(t, cfg, registration(1, "a"))
	_, err := connect(t, cfg).Register(t.Context(), registration(1, "b"))
	wantError(t, err, "another broker with id 1 is running at 127.0.0.1:9092")
	check(t, first.Err())
}

func TestNewDisksWaitOutTheOldLease(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	cfg.SessionTimeout = time.Second
	old := broker(t, cfg, registration(1, "a"))
	crash(old)
	if c := broker(t, cfg, registration(1, "b")); c.Self() == old.Self() {
		t.Error("new disks kept the incarnation")
	}
}

func TestReplacedProcessStops(t *testing.T) {
	t.Parallel()
	cfg := dialing(startExternal(t).addr)
	old := broker(t, cfg, registration(1, "a"))
	broker(t, cfg, registration(1, "a")) // on a copy of its directory
	<-old.Done()
	wantError(t, old.Err(), "replaced this one")
}

func TestLostLeaseIsTakenAgain(t *testing.T) {
	t.Parallel()
	cfg := embedded(t)
	cfg.SessionTimeout = time.Second
	c := broker(t, cfg, registration(1, "a"))
	id := create(t, c, "orders", 1)
	lost := c.Image().Broker(1).Lease
	_, _ = c.etcd.Revoke(t.Context(), clientv3.LeaseID(lost)) // unless it has run out already
	eventually(t, "the broker is live again", func() bool {
		b := c.Image().Broker(1)
		return b.Live && b.Lease != lost
	})
	if p := c.Image().TopicByID(id).Partitions[0]; p.Leader != c.Self() || p.Epoch != 0 {
		t.Errorf("got %+v, want the same leader and epoch", p)
	}
}

func TestASlowRegistrationKeepsItsLease(t *testing.T) {
	t.Parallel()
	cfg := embedded(t)
	cfg.SessionTimeout = 2 * time.Second
	c := connect(t, cfg)
	check(t, c.join(t.Context(), 1, func(im *meta.Image, lease int64) (meta.Change, error) {
		time.Sleep(cfg.SessionTimeout + time.Second) // as the wait for a mirror can take
		_, err := c.etcd.KeepAliveOnce(t.Context(), clientv3.LeaseID(lease))
		check(t, err)
		_, change := im.Register(registration(1, "a"), lease)
		return change, nil
	}))
}

func TestDeposedControllerWritesNothing(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	one := broker(t, dialing(etcd.addr), registration(1, "a"))
	two := broker(t, dialing(etcd.addr), registration(2, "b"))
	id, gone := create(t, one, "orders", 1), create(t, one, "gone", 1)
	_, err := one.DeleteTopic(t.Context(), gone)
	check(t, err)
	stale := one.Image()
	_, err = etcd.Delete(t.Context(), "/firn/controller")
	check(t, err)
	check(t, two.Campaign(t.Context()))

	depose := stale.TopicByID(id).Transition(0)
	depose.Leader = meta.NoLeader
	committed, err := one.Control(t.Context(), stale, []meta.Transition{depose})
	check(t, err)
	if p := one.Image().TopicByID(id).Partitions[0]; p.Epoch != 0 || len(committed) > 0 {
		t.Errorf("the election went through: %+v", p)
	}
	if _, err := one.RemoveTombstone(t.Context(), gone); !errors.Is(err, ErrNotController) {
		t.Errorf("removing a tombstone: %v", err)
	}
	_, err = two.RemoveTombstone(t.Context(), gone)
	check(t, err)
	if two.Image().Deleted(gone) {
		t.Error("the controller could not remove the tombstone")
	}
}
