package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

const stateTopic = "__transaction_state"

// txnRig is a tieredRig in which no broker loses its lease, and so its roles, to
// a busy machine.
type txnRig struct {
	*tieredRig
	etcd *clientv3.Client
	// homes is the replicas that each topic began with, its leaders first.
	homes map[string][][]int32
}

// newTxnRig does not start the brokers.
func newTxnRig(t *testing.T, spec harness.ClusterSpec) *txnRig {
	t.Helper()
	t.Parallel()
	spec.Settings = harness.Settings{"broker.session.timeout.ms": "60000"}.With(spec.Settings)
	r := &txnRig{tieredRig: newTieredRig(t, spec), homes: map[string][][]int32{}}
	r.etcd = r.Etcd.Client(t)
	return r
}

// startTxnRig has broker 1 coordinate every transaction, and broker 2 every group.
func startTxnRig(t *testing.T, spec harness.ClusterSpec) *txnRig {
	t.Helper()
	r := newTxnRig(t, spec)
	r.Start()
	r.journal(stateTopic, allLedBy(1).replicas(1), harness.SegmentsOf(1000))
	r.journal(offsetsTopic, allLedBy(2).replicas(1), harness.SegmentsOf(1000))
	return r
}

// journal creates a topic.
func (r *txnRig) journal(topic string, replicas [][]int32, settings ...harness.Settings) *harness.Journal {
	r.t.Helper()
	r.NewTopicOn(topic, replicas, settings...)
	r.homes[topic] = replicas
	return &harness.Journal{Topic: topic}
}

func (r *txnRig) must(err error) {
	r.t.Helper()
	harness.Check(r.t, err)
}

// bury kills a broker and ends its lease, as time would. It returns once others
// lead in its place.
func (r *txnRig) bury(b *harness.Broker) {
	r.t.Helper()
	b.Kill()
	r.endLease(b)
	for topic := range r.homes {
		r.AwaitInSync(topic)
	}
}

func (r *txnRig) endLease(b *harness.Broker) {
	r.t.Helper()
	live, err := r.etcd.Get(harness.Context(r.t), fmt.Sprint(r.Settings["etcd.prefix"], "/live/", b.ID))
	if r.must(err); len(live.Kvs) != 1 {
		r.t.Fatalf("broker %d has no lease", b.ID)
	}
	_, err = r.etcd.Revoke(harness.Context(r.t), clientv3.LeaseID(live.Kvs[0].Lease))
	r.must(err)
}

// revive starts the brokers that are down, and gives every leader its place back.
func (r *txnRig) revive() {
	r.t.Helper()
	r.Start()
	for topic, replicas := range r.homes {
		r.AwaitInSync(topic)
		r.place(topic, replicas)
	}
}

// awaitState waits until the coordinator gives one of these states for an id.
func (r *txnRig) awaitState(id string, states ...string) (described kadm.DescribedTransaction) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint(id, " is in ", states), func() error {
		all, err := r.Admin().DescribeTransactions(harness.Context(r.t), id)
		if described = all[id]; err == nil && !slices.Contains(states, described.State) {
			return fmt.Errorf("it is %+v", described)
		}
		return err
	})
	return described
}

// storedState returns the last state of an id that a broker has on its disk.
func (r *txnRig) storedState(b *harness.Broker, id string) (state string) {
	r.t.Helper()
	for _, batch := range b.LocalLog(stateTopic, 0).Batches {
		for rest := batch.Records; len(rest) > 0; {
			var stored kmsg.Record
			var key kmsg.TxnMetadataKey
			var value kmsg.TxnMetadataValue
			r.must(stored.ReadFrom(rest))
			r.must(key.ReadFrom(stored.Key))
			r.must(value.ReadFrom(stored.Value))
			if rest = rest[len(stored.AppendTo(nil)):]; key.TransactionalID == id {
				state = value.State.String()
			}
		}
	}
	return state
}

// endsInMarker reports whether a producer's last batch in a log is a marker.
func endsInMarker(log harness.LocalLog, producerID int64) bool {
	const control = 1 << 5
	for _, batch := range slices.Backward(log.Batches) {
		if batch.ProducerID == producerID {
			return batch.Attributes&control != 0
		}
	}
	return false
}

// verifyHotAndCold audits a topic, has it evicted and audits it again.
func (r *txnRig) verifyHotAndCold(j *harness.Journal) {
	r.t.Helper()
	r.VerifyTransactions(j)
	r.MakeCold(j.Topic)
	r.VerifyTransactions(j)
}

// A runner is a producer and the outcome that it will ask for.
type runner struct {
	*harness.Transactor
	outcome harness.Outcome
}

// state is the coordinator's name for a phase, Prepare or Complete, of the outcome.
func (x runner) state(phase string) string {
	if x.outcome == harness.Committed {
		return phase + "Commit"
	}
	return phase + "Abort"
}

// newRunners returns a producer for each outcome in each flow.
func (r *txnRig) newRunners(j *harness.Journal) (all []runner) {
	r.t.Helper()
	for _, flow := range harness.Flows() {
		for _, outcome := range []harness.Outcome{harness.Committed, harness.Aborted} {
			all = append(all, runner{r.Transactor(j, fmt.Sprint(j.Topic, "-", len(all), "-", flow), flow, 0), outcome})
		}
	}
	return all
}
