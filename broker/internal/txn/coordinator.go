// Package txn is the transaction coordinator: the state machine over a partition of
// __transaction_state, and the markers and checks that pass between it and the leaders.
//
// A transaction is decided when its Prepare record is committed. From then on whoever
// leads that partition sends markers until every leader has committed its own, and
// only then writes Complete.
package txn

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol/record"
)

// Topic holds the transactional ids.
const Topic = "__transaction_state"

// A broker registers under FormatName that it reads Topic, and markers in any log.
const (
	FormatName    = "transactions"
	FormatVersion = 1
)

const (
	// commitTimeout bounds a wait for the replicas of Topic, or of a marker's partition.
	commitTimeout = 4 * time.Second
	// peerTimeout bounds a request to another broker, which may wait that long itself.
	peerTimeout = commitTimeout + time.Second
	// patience is how long a request waits for the markers of its id's last transaction.
	// They take a round trip to the replicas, far less than a client would back off for.
	patience = time.Second
)

// Config says what a Coordinator works with.
type Config struct {
	Settings *config.Broker
	Replicas *replica.Manager
	Groups   *group.Coordinator
	// Terms returns the partitions of Topic that this broker leads, and a channel that
	// is closed when they or the cluster's image may have changed.
	Terms func() (map[int32]coordinator.Log, <-chan struct{})
	// CurrentImage returns the cluster as etcd has it now.
	CurrentImage func(context.Context) (*meta.Image, error)
	// ProducerID returns an id that nobody has had, if one is at hand.
	ProducerID func() (int64, bool)
	// Credentials are for the other brokers.
	Credentials *peer.Credentials
	Logger      *slog.Logger
}

// Coordinator serves the transactional ids of the partitions that this broker leads, and
// speaks for this broker's leaders to the other coordinators. It is safe for concurrent use.
type Coordinator struct {
	Config
	shared  shared
	runtime *coordinator.Runtime[*machine]
	// A check may wait for markers, so the two never share a connection.
	markers, checks *peer.Pool
	rounds          atomic.Int64 // of markers
}

// shared is what a broker's machines have in common.
type shared struct {
	config.Transactions
	producerID func() (int64, bool)
	// deliver returns true once every partition has committed the marker, or else when
	// ctx has ended.
	deliver func(ctx context.Context, m record.Marker, to []Partition) bool

	committed, aborted, timedOut atomic.Int64
}

// Start follows the leadership of Topic until Close.
func Start(cfg Config) *Coordinator {
	dialer := peer.Dialer{Self: cfg.Settings.NodeID, Listener: cfg.Settings.Replication.Listener, Timeout: peerTimeout, Credentials: cfg.Credentials}
	c := &Coordinator{Config: cfg, markers: peer.NewPool(dialer), checks: peer.NewPool(dialer)}
	c.shared = shared{Transactions: cfg.Settings.Transactions, producerID: cfg.ProducerID, deliver: c.deliver}
	c.runtime = coordinator.Start(coordinator.Config[*machine]{
		Topic: Topic, Terms: cfg.Terms, New: func(int32) *machine { return newMachine(&c.shared) },
		CommitTimeout: commitTimeout, Logger: cfg.Logger,
	})
	return c
}

// Close drops every id, and fails the requests that wait.
func (c *Coordinator) Close() {
	c.markers.Close()
	c.checks.Close()
	c.runtime.Close()
}

// locate returns the partition of Topic that holds an id.
func (c *Coordinator) locate(id string) (partition int32, err error) {
	if id == "" || len(id) > math.MaxInt16 { // no record's key could hold the second
		return 0, kerr.InvalidRequest
	}
	t := c.Replicas.Image().Topic(Topic)
	if t == nil {
		return 0, kerr.NotCoordinator
	}
	return coordinator.PartitionOf(id, len(t.Partitions)), nil
}

// busy is a handler's answer while the markers of an id's last transaction are on their
// way. The channel is closed once they have arrived.
type busy <-chan struct{}

func (busy) Error() string { return kerr.ConcurrentTransactions.Error() }
func (busy) Unwrap() error { return kerr.ConcurrentTransactions }

// call runs handle on the machine that holds an id, as coordinator.Call does, and again
// if it was busy for no longer than patience.
func call[T any](ctx context.Context, c *Coordinator, id string, handle func(*machine, *coordinator.Step) (T, error)) (value T, err error) {
	partition, err := c.locate(id)
	if err != nil {
		return value, err
	}
	var timeout <-chan time.Time
	for {
		value, err = coordinator.Call(ctx, c.runtime, partition, handle)
		done, waits := errors.AsType[busy](err)
		if !waits {
			return value, err
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-done:
		case <-timeout:
			return value, err
		case <-ctx.Done():
			return value, err
		}
	}
}
