package isr

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestTheHighWatermarkFollowsTheSlowestMember(t *testing.T) {
	l := newLeader(2)
	l.append(10)
	l.hear(t, 10, 2)
	l.expect(t, 0, 1, 2, 3)
	l.hear(t, 4, 3)
	l.expect(t, 4, 1, 2, 3)
	l.hear(t, 3, 2) // from a connection that it has given up
	l.hear(t, 10, 3)
	l.expect(t, 10, 1, 2, 3)
}

func TestAnIdleFollowerStaysInSyncWithoutFetching(t *testing.T) {
	l := newLeader(2)
	l.hear(t, 0, 2, 3)
	l.wait(10 * maxLag)
	l.append(1)
	l.wait(maxLag / 2)
	l.change()
	l.expect(t, 0, 1, 2, 3)
}

func TestAFollowerThatStaysOneFetchBehindIsInSync(t *testing.T) {
	l := newLeader(2)
	for end := range int64(30) {
		l.append(1)
		l.hear(t, end, 2, 3)
		l.wait(time.Second)
		l.change()
	}
	l.expect(t, 29, 1, 2, 3)
}

func TestALaggardHoldsTheHighWatermarkUntilItsRemovalIsSeen(t *testing.T) {
	l := newLeader(2)
	l.append(5)
	l.hear(t, 5, 2)
	l.wait(maxLag + 1)
	c := l.propose()
	if l.propose() != nil {
		t.Error("a second change was proposed while the first was pending")
	}
	l.commit(c)
	l.wait(time.Second)
	l.expect(t, 0, 1, 2)
	l.see(l.etcd.Image)
	l.expect(t, 5, 1, 2)
}

func TestUnderTheMinimumNothingCommitsAndTheDroppedStayElectable(t *testing.T) {
	l := newLeader(2)
	l.append(5)
	l.hear(t, 2, 2, 3)
	l.wait(maxLag + 1)
	l.change()
	l.expect(t, 2, 1)
	if got := ids(l.state().Electable); !slices.Equal(got, []int32{2, 3}) || !l.Replicas().TooFew {
		t.Fatalf("%v are electable, and the log is told %+v", got, l.Replicas())
	}

	l.hear(t, 2, 2) // It has the high watermark, but is not keeping up.
	l.change()
	l.expect(t, 2, 1)
	l.hear(t, 5, 2)
	l.change()
	l.expect(t, 5, 1, 2)
	if len(l.state().Electable) > 0 {
		t.Errorf("%v are still electable", l.state().Electable)
	}
}

func TestALowerMinimumCommitsOnlyOnceNoOneElseIsElectable(t *testing.T) {
	l := newLeader(3)
	l.drop(3)
	l.append(5)
	l.minISR = 2
	l.see(l.etcd.Image)
	l.hear(t, 5, 2)
	l.expect(t, 0, 1, 2)
	l.change()
	l.expect(t, 5, 1, 2)
}

func TestAFollowerJoinsUnderSteadyLoad(t *testing.T) {
	l := newLeader(1)
	l.drop(2)
	l.drop(3)
	l.wait(2 * maxLag)
	l.see(l.etcd.Image)
	for end := range int64(4) {
		l.append(1)
		l.hear(t, end, 2)
		l.change()
	}
	l.expect(t, 3, 1, 2)
}

func TestAFollowerJoinsOnlyPastTheEpochsStart(t *testing.T) {
	l := newLeader(2)
	l.drop(3)
	l.see(l.etcd.Image)
	l.log.End, l.log.EpochStart = 10, 10
	l.hear(t, 5, 3)
	l.change()
	l.expect(t, 0, 1, 2)
	l.hear(t, 10, 3)
	l.change()
	l.expect(t, 0, 1, 2, 3)
}

func TestWhatOneProcessFetchedDoesNotAdmitTheNext(t *testing.T) {
	l := newLeader(2)
	l.drop(3)
	l.see(l.etcd.Image)
	l.append(5)
	old := l.process(3)
	l.hear(t, 5, 2, 3)
	c := l.propose()
	l.etcd.Start(3, true)
	l.commit(c)
	l.see(l.etcd.Image)
	l.Settle(c)
	l.change()
	l.expect(t, 5, 1, 2)

	l.hear(t, 0, 3)
	if err := l.fetch(old, 5); !errors.Is(err, kerr.StaleBrokerEpoch) {
		t.Errorf("the old process got %v", err)
	}
	if err := l.fetch(Process{4, 1}, 5); !errors.Is(err, kerr.UnknownLeaderEpoch) {
		t.Errorf("a broker that is no replica got %v", err)
	}
}

func TestWithoutTheBucketOnlyAWholeReplicaJoins(t *testing.T) {
	for localStart, want := range map[int64]bool{unknown: false, 3: false, 0: true} {
		l := newLeader(2)
		l.drop(3)
		view := l.viewOf(l.etcd.Image)
		view.Discarding = true
		l.Update(view, l.now)
		l.append(5)
		if err := l.Fetched(l.process(3), Position{End: 5, LocalStart: localStart}, 5, l.now); err != nil || l.Due(l.log, l.now) != want {
			t.Errorf("from local offset %d: %v, and joins is %v", localStart, err, !want)
		}
	}
}

// Broker 3 may have evicted records that are now gone from the bucket, and not know yet.
func TestOnceDiscardingIsCalledOffAReplicaJoinsOnlyInALaterEpoch(t *testing.T) {
	l := newLeader(2)
	l.drop(3)
	view := l.viewOf(l.etcd.Image)
	view.Discarding = true
	l.Update(view, l.now)
	if err := l.Fetched(l.process(2), Position{}, 0, l.now); err != nil || l.Replicas().LocalStart != 0 {
		t.Fatalf("the log is told of %+v: %v", l.Replicas(), err)
	}
	l.see(l.etcd.Image)
	l.hear(t, 0, 2, 3)

	// Without a lease it cannot have a new epoch, and must not keep asking.
	l.etcd.Expire(1)
	if l.change(); l.state().Epoch != 0 || l.Due(l.log, l.now) {
		t.Fatalf("a leader without a lease has %+v, and is due another change: %v", l.state(), l.Due(l.log, l.now))
	}
	l.etcd.Commit(l.etcd.Image.Revive(l.etcd.Image.Broker(1), 99))
	l.see(l.etcd.Image)
	if l.change(); l.state().Epoch != 1 || l.state().Leader.ID != 1 {
		t.Fatalf("the partition is at %+v", l.state())
	}
	l.expect(t, 0, 1, 2)

	l.Tracker = New(l.viewOf(l.etcd.Image), maxLag, l.now)
	l.hear(t, 0, 2, 3)
	l.change()
	l.expect(t, 0, 1, 2, 3)
}

func TestCompactionWaitsEvenForAReplicaThatIsOutOfSync(t *testing.T) {
	l := newLeader(2)
	l.append(10)
	l.drop(3)
	l.see(l.etcd.Image)
	report := func(id int32, compacted, want int64) {
		t.Helper()
		err := l.Fetched(l.process(id), Position{End: compacted, Compacted: compacted}, l.log.End, l.now)
		if got := l.Replicas().Compacted; got != want || err != nil {
			t.Fatalf("all have compacted to %d, want %d: %v", got, want, err)
		}
	}
	report(2, 10, 0)
	report(3, 4, 4)
	l.etcd.Start(3, false)
	report(3, 0, 0)
}
