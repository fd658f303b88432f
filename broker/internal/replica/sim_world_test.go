package replica_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

const (
	ms = time.Millisecond
	// beat is how often leases are renewed, and the step of the product's clock.
	beat     = 100 * ms
	leaseTTL = 350 * ms
	timeout  = 400 * ms // of any request
	pollWait = 900 * ms
	maxLag   = 500 * ms

	// Faults begin within stormLength, and all is well again within calmLimit after it.
	stormLength = 3 * time.Second
	calmLimit   = 15 * time.Second
	maxSteps    = 50_000
)

var (
	logID       = tier.ID{Topic: "t", TopicID: [16]byte{1}}
	partitionID = meta.PartitionID{Topic: logID.TopicID}
)

func stateIn(im *meta.Image) *meta.Partition { return im.Topics()[0].Partitions[0] }

// A stage is what seeds that are played one after the other can share.
type stage struct {
	settings  [4]*config.Broker // by min.insync.replicas
	topics    [4]config.Topic
	founded   [6]*metatest.Store // by the number of brokers
	scheduler *retention.Scheduler
	batch     []byte
	spare     []*task
}

func newStage() (s *stage, err error) {
	s = &stage{batch: record.Build(record.None, nil, record.Record{Timestamp: time.Now().UnixMilli()})}
	for minISR := 1; minISR < len(s.settings); minISR++ {
		overrides := []string{fmt.Sprint("min.insync.replicas=", minISR), fmt.Sprint("replica.lag.time.max.ms=", maxLag.Milliseconds())}
		if s.settings[minISR], err = config.Load("", nil, overrides); err != nil {
			return nil, err
		}
		s.topics[minISR] = s.settings[minISR].Topic(nil)
	}
	for n := 3; n < len(s.founded); n++ {
		if s.founded[n], err = found(n); err != nil {
			return nil, err
		}
	}
	unasked := retention.Config{CheckInterval: time.Hour, Cleaner: retention.Cleaner{Backoff: time.Hour}}
	s.scheduler = retention.Start(unasked, func() []tier.Disk { return nil }, nil)
	return s, nil
}

// found returns a cluster whose first three brokers hold the partition. Each broker's
// lease is its id, and the second is the controller.
func found(brokers int) (*metatest.Store, error) {
	etcd := metatest.New()
	for id := int32(1); int(id) <= brokers; id++ {
		_, change := etcd.Image.Register(meta.Registration{NodeID: id, Directories: []string{dirName(id, 0)}}, int64(id))
		etcd.Commit(change)
	}
	etcd.Commit(etcd.Image.Broker(2).Campaign())
	change, err := etcd.Image.CreateTopic(logID.TopicID, logID.Topic, [][]int32{{1, 2, 3}}, nil)
	etcd.Commit(change)
	return etcd, err
}

func (s *stage) close() {
	s.scheduler.Close()
	for _, t := range s.spare {
		close(t.turn)
	}
}

// A world is one seed's cluster.
type world struct {
	*stage
	seed   int
	random *rand.Rand
	timeline
	weather
	audit

	settings *config.Broker
	topic    config.Topic
	etcd     *metatest.Store
	leases   []lease              // by id
	bucket   map[string]*manifest // by name
	brokers  []*broker            // by id, from 1
}

// play runs a seed to its end or its first failure. The trace may be nil.
func (s *stage) play(seed int, trace *strings.Builder) *world {
	w := &world{stage: s, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0)), bucket: map[string]*manifest{}}
	w.trace, w.reached = trace, map[milestone]bool{}
	defer func() {
		for _, b := range w.brokers {
			b.end()
		}
	}()
	defer w.failOnPanic()

	minISR := pick(w, 2, 2, 2, 2, 1, 3)
	w.settings, w.topic = s.settings[minISR], s.topics[minISR]
	w.topic.Policy = retention.Policy{
		Age: pick(w, retention.Unlimited, 1200*ms), Bytes: pick[int64](w, retention.Unlimited, 3, 6),
		LocalAge: pick(w, retention.Unlimited, 300*ms), LocalBytes: pick[int64](w, 0, 2), Tiered: true,
	}
	w.etcd, w.leases = s.founded[pick(w, 3, 3, 4, 4, 5)].Clone(), make([]lease, 1)
	w.note("%d brokers, min.insync.replicas=%d, %+v", len(w.etcd.Image.Brokers()), minISR, w.topic.Policy)
	for _, registered := range w.etcd.Image.Brokers() {
		b := &broker{world: w, id: registered.ID, segmentSize: pick[int64](w, 2, 3, 5)}
		w.brokers = append(w.brokers, b)
		b.launch().join(registered, w.grant())
	}
	w.brewStorm()
	w.after(beat, nil, w.pulse)
	for steps := 0; w.failure == "" && !w.converged; steps++ {
		if w.step(); steps == maxSteps {
			w.fail("the cluster is still busy after %d steps", steps)
		}
	}
	return w
}

// pulse does what comes with the mere passing of time.
func (w *world) pulse() {
	w.expireLeases()
	for _, b := range w.brokers {
		if p := b.process; p != nil && w.now >= p.frozenUntil {
			p.pulse()
		}
	}
	w.useCluster()
	if w.calm() {
		w.checkConvergence()
	}
	w.after(beat, nil, w.pulse)
}

func (w *world) state() *meta.Partition { return stateIn(w.etcd.Image) }

func (w *world) broker(id int32) *broker { return w.brokers[id-1] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) upTo(limit time.Duration) time.Duration {
	return ms * time.Duration(1+w.random.Int64N(limit.Milliseconds()))
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }
