package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const randomPartitions = 3

var seed = flag.Uint64("seed", 1, "of the random transactions and kills")

// A plan is what one transaction is to do.
type plan struct {
	partitions []int32 // one for each record
	outcome    harness.Outcome
}

func drawPlan(random *rand.Rand) plan {
	p := plan{make([]int32, 1+random.IntN(6)), harness.Committed}
	for i := range p.partitions {
		p.partitions[i] = random.Int32N(randomPartitions)
	}
	if random.IntN(3) == 0 {
		p.outcome = harness.Aborted
	}
	return p
}

// stepByStep runs plans on a Transactor, which learns every outcome.
func stepByStep(x *harness.Transactor) func(context.Context, plan) error {
	return func(ctx context.Context, p plan) error {
		return errors.Join(x.Write(ctx, p.partitions...), x.StoreOffset(ctx), x.End(ctx, p.outcome))
	}
}

var errStartedAgain = errors.New("the application has started again")

// asAnApplication runs plans on franz-go's own producer. After an error it starts
// another, as an application would, which leaves a commit in doubt.
func (r *txnRig) asAnApplication(j *harness.Journal, id string, flow harness.Flow) func(context.Context, plan) error {
	client := r.transactional(id, flow)
	return func(ctx context.Context, p plan) error {
		txn := j.Begin(id)
		var records []*kgo.Record
		for _, partition := range p.partitions {
			records = append(records, txn.Next(partition, nil, 0))
		}
		err := client.BeginTransaction()
		if err == nil {
			err = client.ProduceSync(ctx, records...).FirstErr()
		}
		if err == nil {
			if p.outcome == harness.Committed {
				txn.Settle(harness.InDoubt)
			}
			err = client.EndTransaction(ctx, p.outcome == harness.Committed)
		}
		if err == nil {
			txn.Settle(p.outcome)
			return nil
		}
		r.t.Logf("%s starts again after: %v", id, err)
		client.Close()
		client = r.transactional(id, flow)
		return errStartedAgain
	}
}

// The seed fixes the plans, the victims and the amount of work between kills.
func TestTransactionsStayWholeThroughRandomKills(t *testing.T) {
	harness.OnlyFull(t)
	r := newTxnRig(t, harness.ClusterSpec{})
	r.sizeSegments(10)
	r.Start()
	r.journal(stateTopic, ledInTurn(1).replicas(3), harness.SegmentsOf(1000))
	r.journal(offsetsTopic, ledInTurn(2).replicas(3), harness.SegmentsOf(1000))
	j := r.journal("orders", ledInTurn(0).replicas(randomPartitions), harness.EvictAtOnce())

	var producers []func(context.Context, plan) error
	for _, flow := range harness.Flows() {
		producers = append(producers, stepByStep(r.Transactor(j, fmt.Sprint("steps-", flow), flow, 0)))
	}
	stepwise := len(producers)
	for _, flow := range harness.Flows() {
		producers = append(producers, r.asAnApplication(j, fmt.Sprint("franz-", flow), flow))
	}
	var stopping atomic.Bool
	var finishes []func()
	ended := make([]atomic.Int64, len(producers))
	for i, run := range producers {
		random := rand.New(rand.NewPCG(*seed, uint64(i+1)))
		finishes = append(finishes, harness.InBackground(t, "run transactions", func(ctx context.Context) error {
			// It stops only after a success, which leaves nothing open.
			var err error
			for pace := time.Tick(40 * time.Millisecond); (err != nil || !stopping.Load()) && ctx.Err() == nil; <-pace {
				switch err = run(ctx, drawPlan(random)); {
				case err == nil:
					ended[i].Add(1)
				case !errors.Is(err, errStartedAgain):
					ended[i].Store(-1)
					return err
				}
			}
			return nil
		}))
	}
	awaitMore := func(n int64, of int) {
		for i := range of {
			from := ended[i].Load()
			r.until("every producer goes on", func() bool { return ended[i].Load() < 0 || ended[i].Load() >= from+n })
			if ended[i].Load() < 0 {
				finishes[i]()
			}
		}
	}
	tail := r.tail(j.Topic)

	random := rand.New(rand.NewPCG(*seed, 0))
	for range 20 {
		awaitMore(1+random.Int64N(3), len(producers))
		switch victim := r.Brokers[random.IntN(3)]; random.IntN(4) {
		case 0:
			r.Kill()
			for _, b := range r.Brokers {
				r.endLease(b)
			}
		case 1: // It is back before the others can have finished its work.
			victim.Kill()
			r.endLease(victim)
		default:
			r.bury(victim)
			awaitMore(1, stepwise) // franz-go may wait for its old coordinator to come back
		}
		r.revive()
	}
	awaitMore(1, len(producers))
	stopping.Store(true)
	for _, finish := range finishes {
		finish()
	}

	r.AwaitStable(j.Topic)
	r.must(j.Audit(tail()))
	r.ExpectEqualReplicas(j.Topic)
	r.verifyHotAndCold(j)
	committed, aborted := j.Count(harness.Committed), j.Count(harness.Aborted)
	if t.Logf("%d committed, %d aborted, %d in doubt", committed, aborted, j.Count(harness.InDoubt)); committed == 0 || aborted == 0 {
		t.Errorf("the seed %d does not give both outcomes", *seed)
	}
}

// tail follows a topic with read_committed. The function that it returns waits
// until it is at the present end, and returns all that it was given.
func (r *txnRig) tail(topic string) (finish func() []*kgo.Record) {
	var mu sync.Mutex
	var read []*kgo.Record
	next := r.logStarts(topic)
	consumer := r.Consumer(topic, next, harness.ReadCommitted()...)
	polled := harness.InBackground(r.t, "follow "+topic, func(ctx context.Context) error {
		for {
			fetches := consumer.PollFetches(ctx)
			if fetches.IsClientClosed() {
				return nil
			}
			if err := fetches.Err(); err != nil {
				return err
			}
			mu.Lock()
			for record := range fetches.RecordsAll() {
				read, next[record.Partition] = append(read, record), record.Offset+1
			}
			mu.Unlock()
		}
	})
	return func() []*kgo.Record {
		r.t.Helper()
		r.until("the consumer is at the end", func() bool {
			end := r.Offsets(topic, harness.Latest)
			mu.Lock()
			defer mu.Unlock()
			return maps.Equal(next, end)
		})
		consumer.Close()
		polled()
		return read
	}
}
