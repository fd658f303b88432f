// Package replica is this broker's partitions. It follows the cluster's state,
// opens and removes logs to match, and has each lead or follow.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
)

// Cluster is the cluster's state as this broker sees it, and may change it.
type Cluster interface {
	Image() *meta.Image
	Changed() <-chan struct{}
	Trouble() error
	ChangeISRs(context.Context, []meta.ISRChange) (revision int64, err error)
}

// Config holds what a Manager works with. It closes none of them.
type Config struct {
	Settings  *config.Broker
	Cluster   Cluster
	Engine    *tier.Engine
	Retention *retention.Scheduler
	// Credentials are for the other brokers.
	Credentials *peer.Credentials
	Logger      *slog.Logger
}

// Manager holds the partitions that have a replica on this broker. It is safe
// for concurrent use, and a lookup takes no lock.
type Manager struct {
	cfg     Config
	peers   peer.Dialer
	process *meta.Broker // as this process registered; set by Follow
	intact  bool

	current atomic.Pointer[holdings]
	// outlivedAt is a revision at which another broker has seen this one as gone.
	outlivedAt atomic.Int64
	reapply    chan struct{}

	pullers                          pullers
	dialed                           atomic.Int64 // connections, by all pullers
	proposer                         proposer
	leaderThrottle, followerThrottle throttle
	shrinks, expands                 atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// holdings is an image and the partitions that match it. It never changes.
type holdings struct {
	image    *meta.Image
	defaults *config.Broker // the broker's settings at image
	*company
	topics   map[meta.TopicID]*topic
	replaced chan struct{} // closed when there is a successor
}

// topic is a topic, and those of its partitions that are here.
type topic struct {
	meta       *meta.Topic
	defaults   *config.Broker // against which settings were resolved
	settings   *config.Topic
	partitions []*Partition // nil where this broker has no replica
}

// Open recovers this broker's logs and holds them against the cluster's image,
// which must be fresh. None leads or follows until Follow.
func Open(cfg Config) (*Manager, error) {
	settings := cfg.Settings.Replication
	m := &Manager{
		cfg: cfg, reapply: make(chan struct{}, 1),
		peers: peer.Dialer{
			Self: cfg.Settings.NodeID, Listener: settings.Listener, Credentials: cfg.Credentials,
			Timeout: settings.SocketTimeout, ReceiveBuffer: settings.ReceiveBuffer,
		},
		pullers: pullers{byLeader: map[int32]*puller{}}, proposer: proposer{woken: make(chan struct{}, 1)},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.current.Store(&holdings{
		image: meta.Empty(), defaults: cfg.Settings, company: &company{self: meta.NoLeader},
		topics: map[meta.TopicID]*topic{}, replaced: make(chan struct{}),
	})
	m.enforce(cfg.Settings)
	im := cfg.Cluster.Image()
	var missing []tier.ID
	var err error
	if !im.Keeping() {
		if missing, err = m.checkMissing(im); err == nil {
			err = m.clearAway(im)
		}
	}
	if err == nil {
		err = m.apply(im, meta.NoLeader)
	}
	if err != nil {
		return nil, err
	}
	m.intact = !m.anyLost(missing)
	return m, nil
}

// Intact reports whether Open found every log that the cluster counts on. If not,
// the broker must register as a new incarnation, however cleanly it stopped.
func (m *Manager) Intact() bool { return m.intact }

// Follow keeps the partitions in step with the cluster until Close, on behalf of
// the registration that this process has made.
func (m *Manager) Follow(process *meta.Broker) {
	m.process = process
	m.running.Go(m.followImages)
	for _, work := range []func(context.Context){m.changeISRs, m.watchLag, m.watchIsolation} {
		m.running.Go(func() { work(m.ctx) })
	}
}

func (m *Manager) followImages() {
	for {
		changed := m.cfg.Cluster.Changed()
		im, self := m.cfg.Cluster.Image(), m.process.Member()
		if im.Revision < m.outlivedAt.Load() {
			self = meta.NoLeader
		}
		if err := m.apply(im, self); err != nil {
			return // The Engine has failed, and tells the broker itself.
		}
		select {
		case <-changed:
		case <-m.reapply:
		case <-m.ctx.Done():
			return
		}
	}
}

// Close stops following. The logs are the Engine's to close.
func (m *Manager) Close() {
	m.cancel()
	m.running.Wait()
	m.pullers.running.Wait()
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
		return nil, h.image.Lacks(kerr.UnknownTopicID)
	}
	return h.partition(t, index)
}

func (h *holdings) partition(t *meta.Topic, index int32) (*Partition, error) {
	if t.Partition(index) == nil {
		return nil, h.image.Lacks(kerr.UnknownTopicOrPartition)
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

// all yields every partition that is here, in order of topic and then index.
func (h *holdings) all(yield func(*Partition) bool) {
	for _, t := range h.image.Topics() {
		for p := range h.topics[t.ID].all {
			if !yield(p) {
				return
			}
		}
	}
}

func (t *topic) all(yield func(*Partition) bool) {
	for _, p := range t.partitions {
		if p != nil && !yield(p) {
			return
		}
	}
}
