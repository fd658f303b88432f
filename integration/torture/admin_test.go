//go:build linux

package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// requestTimeout is how long a request waits for a broker that may be frozen.
const requestTimeout = 2 * time.Second

// An admin sends requests to brokers of its own choice, once each, and so is not
// held up by one that a client library insists on. It is safe for concurrent use.
type admin struct {
	brokers map[int32]*kgo.Broker // by id, which count from 1
	clients []*kgo.Client
	turns   atomic.Int32
}

func (r *run) newAdmin() *admin {
	a := &admin{brokers: map[int32]*kgo.Broker{}}
	for _, n := range r.nodes {
		client := r.Client(kgo.SeedBrokers(n.Addr))
		a.brokers[n.ID], a.clients = client.SeedBrokers()[0], append(a.clients, client)
	}
	return a
}

func (a *admin) close() {
	for _, client := range a.clients {
		client.Close()
	}
}

// next returns each broker in turn.
func (a *admin) next() *kgo.Broker { return a.brokers[1+a.turns.Add(1)%int32(len(a.brokers))] }

// describe returns a topic as one broker sees it, with its partitions in order.
func describe(ctx context.Context, b *kgo.Broker, name string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	resp, err := req.RequestWith(ctx, b)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// agreedID returns a topic's id, if every broker knows it by the same.
func (a *admin) agreedID(ctx context.Context, name string) (id [16]byte, err error) {
	for _, b := range a.brokers {
		t, err := describe(ctx, b, name)
		if err != nil {
			return id, err
		}
		if id != [16]byte{} && id != t.TopicID {
			return id, fmt.Errorf("the brokers know %s by two ids", name)
		}
		id = t.TopicID
	}
	return id, nil
}

// inSync returns nil if, by its own word, a broker is in the ISR of all its partitions.
func (a *admin) inSync(ctx context.Context, id int32) error {
	resp, err := new(kmsg.MetadataRequest).RequestWith(ctx, a.brokers[id])
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return err
		}
		for _, p := range t.Partitions {
			if slices.Contains(p.Replicas, id) && !slices.Contains(p.ISR, id) {
				return fmt.Errorf("%s-%d has the leader %d and the ISR %v, of %v", *t.Topic, p.Partition, p.Leader, p.ISR, p.Replicas)
			}
		}
	}
	return nil
}

func (a *admin) create(ctx context.Context, s shape) error {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: s.name, NumPartitions: s.partitions, ReplicationFactor: 3}
	for key, value := range s.settings {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, wanted)
	resp, err := req.RequestWith(ctx, a.next())
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// delete goes by id, or a request that was given up on could hit the topic's successor.
func (a *admin) delete(ctx context.Context, id [16]byte) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}
	resp, err := req.RequestWith(ctx, a.next())
	if err != nil || resp.Topics[0].ErrorCode == kerr.UnknownTopicID.Code {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

func (a *admin) reassign(ctx context.Context, topic string, index int32, replicas []int32) error {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: index, Replicas: replicas}},
	}}
	resp, err := req.RequestWith(ctx, a.next())
	if err != nil || resp.ErrorCode != 0 {
		return cmp.Or(err, errors.New("the reassignment is refused"))
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// moveLeader makes a follower that is in sync the preferred leader, and has it elected.
func (a *admin) moveLeader(ctx context.Context, topic string, index int32) error {
	t, err := describe(ctx, a.next(), topic)
	if err != nil {
		return err
	}
	p := t.Partitions[index]
	at := slices.IndexFunc(p.Replicas, func(id int32) bool { return id != p.Leader && slices.Contains(p.ISR, id) })
	if at < 0 {
		return fmt.Errorf("the ISR is %v", p.ISR)
	}
	if err := a.reassign(ctx, topic, index, slices.Concat(p.Replicas[at:], p.Replicas[:at])); err != nil {
		return err
	}
	req := kmsg.NewPtrElectLeadersRequest()
	req.Topics = []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{index}}}
	resp, err := req.RequestWith(ctx, a.next())
	if err != nil || resp.ErrorCode != 0 {
		return cmp.Or(err, errors.New("the election is refused"))
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}
