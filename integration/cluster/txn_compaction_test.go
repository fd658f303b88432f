package cluster

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestCompactionNeverShowsAnAbortedRecordOnAnyReplica(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{Settings: harness.EagerCleaner()})
	j, ctx := r.journal("prices", allLedBy(1).replicas(1), harness.CompactAtOnce()), t.Context()
	j.Compacted = true
	runners, filler := r.newRunners(j), r.Transactor(j, "filler", harness.Version2, 0)
	put := func(x *harness.Transactor, keys ...string) {
		for _, key := range keys {
			x.Key = []byte(key)
			r.must(x.Write(ctx, 0))
		}
	}
	// churn has the brokers that are up compact all that there is, several times over.
	churn := func() {
		for range 3 {
			put(filler, "filler")
			r.must(filler.End(ctx, harness.Committed))
			r.AwaitStable(j.Topic)
			end := r.Offsets(j.Topic, harness.Latest)[0]
			for _, b := range r.Up() {
				r.until(fmt.Sprintf("broker %d has compacted up to %d", b.ID, end), func() bool { return b.Compaction(j.Topic).Clean >= end })
			}
			r.VerifyTransactions(j)
		}
	}

	// Each key's last record is an aborted one. Broker 3 has them all, and no marker.
	for _, x := range runners {
		put(x.Transactor, "shared", string(x.Flow), "shared", x.ID)
	}
	r.bury(r.Broker(3))
	for _, x := range runners {
		r.must(x.End(ctx, x.outcome))
	}
	churn()
	r.MoveLeader(j.Topic, 0, r.Broker(2))

	// A later commit of the same producer must not pass for the marker that broker 3 missed.
	for _, x := range runners {
		put(x.Transactor, "later-"+x.ID)
		r.must(x.End(ctx, harness.Committed))
	}
	churn()

	r.revive()
	r.MoveLeader(j.Topic, 0, r.Broker(3))
	r.VerifyTransactions(j)
	r.bury(r.Broker(2))
	r.Broker(2).WipeDisk()
	r.revive()
	churn()
	for _, b := range r.Brokers {
		r.MoveLeader(j.Topic, 0, b)
		r.VerifyTransactions(j)
		// The aborted records are gone, so that not even read_uncommitted shows one.
		r.must(j.Audit(r.ReadAll(j.Topic, kgo.KeepControlRecords())))
	}
}
