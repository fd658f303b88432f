// Package replica is this broker's partitions. It follows the cluster's state,
// opens and removes logs to match, and tells each its role.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// Mirror is the cluster's state as this broker sees it.
type Mirror interface {
	Image() *meta.Image
	Changed() <-chan struct{}
}

// Config holds what a Manager works with. It closes none of them.
type Config struct {
	Settings  *config.Broker
	Mirror    Mirror
	Engine    *tier.Engine
	Retention *retention.Scheduler
	Logger    *slog.Logger
}

// Manager holds the partitions that have a replica on this broker. It is safe
// for concurrent use, and a lookup takes no lock.
type Manager struct {
	cfg     Config
	current atomic.Pointer[holdings]

	cancel    context.CancelFunc
	following sync.WaitGroup
}

// holdings is an image and the partitions that match it. It never changes.
type holdings struct {
	image    *meta.Image
	self     meta.Member // NoLeader until the broker has registered
	topics   map[meta.TopicID]*topic
	replaced chan struct{} // closed when there is a successor
}

// topic is a topic, and those of its partitions that are here.
type topic struct {
	meta       *meta.Topic
	settings   *config.Topic
	partitions []*Partition // nil where this broker has no replica
}

// Open recovers this broker's logs and holds them against the mirror, which
// must be fresh. None leads until Follow.
func Open(cfg Config) (*Manager, error) {
	m := &Manager{cfg: cfg, cancel: func() {}}
	m.current.Store(&holdings{image: meta.Empty(), self: meta.NoLeader, replaced: make(chan struct{})})
	im := cfg.Mirror.Image()
	if err := m.checkMissing(im); err != nil {
		return nil, err
	}
	if err := m.clearAway(im); err != nil {
		return nil, err
	}
	return m, m.apply(im, meta.NoLeader)
}

// Follow keeps the partitions in step with the mirror until Close, on behalf of
// the incarnation that this process has registered as.
func (m *Manager) Follow(self meta.Member) {
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	m.following.Go(func() {
		for {
			changed := m.cfg.Mirror.Changed()
			if err := m.apply(m.cfg.Mirror.Image(), self); err != nil {
				return // The Engine has failed, and tells the broker itself.
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	})
}

// Close stops following. The logs are the Engine's to close.
func (m *Manager) Close() {
	m.cancel()
	m.following.Wait()
}

// Image returns the latest image that the partitions match. Clients are told of
// a partition from it, so never before that is ready for them.
func (m *Manager) Image() *meta.Image { return m.current.Load().image }

// Await returns once Image has reached revision.
func (m *Manager) Await(ctx context.Context, revision int64) error {
	for {
		h := m.current.Load()
		if h.image.Revision >= revision {
			return nil
		}
		select {
		case <-h.replaced:
		case <-ctx.Done():
			return ctx.Err()
		case <-m.cfg.Engine.Done():
			return kerr.KafkaStorageError
		}
	}
}

// Partition returns this broker's replica of a partition, or Kafka's error.
func (m *Manager) Partition(name string, index int32) (*Partition, error) {
	h := m.current.Load()
	return h.partition(h.image.Topic(name), index)
}

// PartitionByID is Partition for a request that names topics by id.
func (m *Manager) PartitionByID(id meta.TopicID, index int32) (*Partition, error) {
	h := m.current.Load()
	t := h.image.TopicByID(id)
	if t == nil {
		return nil, kerr.UnknownTopicID
	}
	return h.partition(t, index)
}

func (h *holdings) partition(t *meta.Topic, index int32) (*Partition, error) {
	if t.Partition(index) == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	if p := h.topics[t.ID].partition(int(index)); p != nil {
		return p, nil
	}
	return nil, kerr.NotLeaderForPartition
}

// partition returns nil if there is no such replica here. A nil topic has none.
func (t *topic) partition(index int) *Partition {
	if t == nil || index >= len(t.partitions) {
		return nil
	}
	return t.partitions[index]
}

// Report is the state of one replica.
type Report struct {
	Topic string
	Index int32
	tier.Status
}

// Reports describes every replica here, in order of topic and then index.
func (m *Manager) Reports() (reports []Report) {
	h := m.current.Load()
	for _, t := range h.image.Topics() {
		for index := range t.Partitions {
			if p := h.topics[t.ID].partition(index); p != nil {
				reports = append(reports, Report{Topic: t.Name, Index: int32(index), Status: p.log.Status()})
			}
		}
	}
	return reports
}

// Disks describes the log directories.
func (m *Manager) Disks() []tier.Disk { return m.cfg.Engine.Disks() }
