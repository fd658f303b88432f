package controller

import (
	"testing"

	"github.com/firn/firn/broker/internal/meta"
)

func TestADamagedReplicaLeavesTheISROnlyIfEnoughAreLeft(t *testing.T) {
	f := newFleet(t, 1)
	yield := func(id int32) { check(t, f.brokers[id].Yield(f.ctx, []meta.PartitionID{{Topic: f.topic}})) }
	yield(1)
	f.await(1, 2, 2)
	yield(2)
	before := f.await(1, 3, 2)

	f.admit(3, 1)
	yield(2)
	if p := f.await(1, 3, 2); p.Epoch == before.Epoch || names(p.ISR, 2) || len(p.Electable) > 0 {
		t.Errorf("%+v became %+v", before, p)
	}
}

func TestADamagedLogGivesWayOnlyToOneWithRecords(t *testing.T) {
	f := newFleet(t, 1)
	f.kill(1)
	f.await(2, 2, 2)
	f.kill(2, 3)
	f.ends.Store(int32(2), meta.LogEnd{Epoch: -1, Offset: -1})
	f.ends.Store(int32(3), meta.LogEnd{Epoch: -1, Offset: 0})
	f.start(2, 3)
	f.awaitSurveys(5)
	f.await(2, meta.NoBroker, 2)
	f.ends.Store(int32(3), meta.LogEnd{Epoch: 0, Offset: 1})
	f.await(2, 3, 1)
}
