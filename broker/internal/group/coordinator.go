// Package group is the group coordinator: the state machine over a partition of
// __consumer_offsets. It keeps committed offsets itself, and leaves who is a member
// to the package of each group's protocol.
package group

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/consumer"
	"github.com/firn/firn/broker/internal/meta"
)

// Topic holds the groups and their offsets.
const Topic = "__consumer_offsets"

// Config says what a Coordinator works with.
type Config struct {
	Settings config.Groups
	// SettingsOf returns those in force for one group. Nil gives all the same.
	SettingsOf func(id string) config.ConsumerGroups
	// Image returns the cluster. It is never older than what Terms has returned.
	Image func() *meta.Image
	// Terms returns the partitions of Topic that this broker leads, and a channel
	// that is closed when they or the image may have changed.
	Terms func() (map[int32]coordinator.Log, <-chan struct{})
	// Ends returns the high watermarks of the partitions, as far as it learns them in time.
	Ends func(context.Context, map[meta.PartitionID]bool) map[meta.PartitionID]int64
	// RestoredEnds is Ends for where the partitions ended when this generation began.
	RestoredEnds func(context.Context, map[meta.PartitionID]bool) map[meta.PartitionID]meta.LogEnd
	Archive      Archive
	// UploadInterval returns the one in force, or zero.
	UploadInterval func() time.Duration
	Logger         *slog.Logger
}

// Coordinator serves the groups of the partitions that this broker leads. It is
// safe for concurrent use.
type Coordinator struct {
	shared
	runtime  *coordinator.Runtime[*machine]
	saver    *saver
	cancel   context.CancelFunc
	watching sync.WaitGroup
}

// shared is what a broker's machines have in common.
type shared struct {
	Config
	consumers  *consumer.Config
	rebalances atomic.Int64
	memory     memory
}

// Start follows the leadership of Topic until Close.
func Start(cfg Config) *Coordinator {
	c := &Coordinator{shared: shared{Config: cfg, consumers: newConsumerConfig(cfg)}}
	c.saver = newSaver(cfg)
	first := cfg.Image()
	c.runtime = coordinator.Start(coordinator.Config[*machine]{
		Topic: Topic, Terms: cfg.Terms, New: func(int32) *machine { return newMachine(&c.shared) },
		Prime: c.refill, Loaded: c.saver.backlog.noteTerm,
		Codec: cfg.Settings.Codec, CommitTimeout: cfg.Settings.CommitTimeout, Logger: cfg.Logger,
	})
	c.saver.view = c.runtime.View
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.watching.Go(func() { c.watchTopics(ctx, first) })
	c.watching.Go(func() { c.saver.run(ctx) })
	return c
}

// Close drops every group, and fails the requests that wait.
func (c *Coordinator) Close() {
	c.cancel()
	c.watching.Wait()
	c.runtime.Close()
}

// call runs handle on the machine that holds a group, as coordinator.Call does.
func call[T any](ctx context.Context, c *Coordinator, id string, handle func(*machine, *coordinator.Step) (T, error)) (none T, err error) {
	partition, err := c.Locate(id)
	if err != nil {
		return none, err
	}
	return coordinator.Call(ctx, c.runtime, partition, handle)
}

// ask is call for a request whose answer may come from a later step.
func ask[T any](ctx context.Context, c *Coordinator, id string, handle func(*machine, *coordinator.Step, *coordinator.Reply[T])) (none T, err error) {
	partition, err := c.Locate(id)
	if err != nil {
		return none, err
	}
	return coordinator.Ask(ctx, c.runtime, partition, handle)
}

// Locate returns the partition of Topic that holds a group.
func (c *Coordinator) Locate(id string) (partition int32, err error) {
	if len(id) > math.MaxInt16 { // no record's key could hold it
		return 0, kerr.InvalidGroupID
	}
	t := c.Image().Topic(Topic)
	if t == nil {
		return 0, kerr.NotCoordinator
	}
	return coordinator.PartitionOf(id, len(t.Partitions)), nil
}
