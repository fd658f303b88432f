package replica

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// This file lets the simulation take, one by one, the steps that a Manager's
// goroutines would.

type (
	Storage = storage
	Pull    = pull
)

// NewIdleManager returns a Manager that runs nothing by itself.
func NewIdleManager(cfg Config) *Manager { return &Manager{cfg: cfg} }

func (m *Manager) NewPartition(id tier.ID, log Storage) *Partition {
	return &Partition{manager: m, id: id, log: log}
}

func (m *Manager) Applied(im *meta.Image) { m.current.Store(&holdings{image: im}) }

func (m *Manager) ISRChangeIsDue() bool { return len(m.proposer.due) > 0 }

func (m *Manager) ChangeISRs(ctx context.Context) { m.commit(ctx, m.proposer.take()) }

func (p *Partition) Assume(im *meta.Image, self meta.Member, settings *config.Topic) {
	state := im.TopicByID(p.id.TopicID).Partition(p.id.Partition)
	p.assume(duty{state: state, settings: settings, company: &company{self: self, brokers: im.Brokers()}})
}

func (p *Partition) Source() int32 { return p.role.Load().source() }

func (p *Partition) Tick() { p.tick() }

func (p *Partition) Pull(epoch int32) *Pull { return &pull{Partition: p, epoch: epoch} }

func (p *pull) Tail() (tier.Tail, error) { return p.tail() }

func (p *pull) Absorb(answer *kmsg.FetchResponseTopicPartition) error {
	_, err := (&puller{manager: p.manager}).replicate(p, answer)
	return err
}
