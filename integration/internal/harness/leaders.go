package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition is a partition's state, as Metadata gives it.
type Partition struct {
	Leader   int32 // -1 if there is none
	Epoch    int32
	Replicas []int32 // the preferred leader first
	ISR      []int32 // in order of id
}

// view is the cluster as one broker sees it.
type view struct {
	brokers    []int32 // the live ones
	controller int32
	topicID    [16]byte
	partitions []Partition // of the topic that was asked for
}

func (b *Broker) view(topic *string) (view, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	if topic != nil {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: topic})
	}
	resp, err := req.RequestWith(b.t.Context(), b.Direct())
	if err != nil {
		return view{}, err
	}
	v := view{controller: resp.ControllerID}
	for _, broker := range resp.Brokers {
		v.brokers = append(v.brokers, broker.NodeID)
	}
	for _, described := range resp.Topics {
		v.topicID, err = described.TopicID, kerr.ErrorForCode(described.ErrorCode)
		v.partitions = make([]Partition, len(described.Partitions))
		for _, p := range described.Partitions {
			v.partitions[p.Partition] = Partition{p.Leader, p.LeaderEpoch, p.Replicas, slices.Sorted(slices.Values(p.ISR))}
		}
	}
	return v, err
}

// Partitions returns a topic's partitions by number, as this broker sees them.
func (b *Broker) Partitions(topic string) ([]Partition, error) {
	v, err := b.view(&topic)
	return v.partitions, err
}

// awaitViews waits until the brokers that are up agree on a topic, if one is
// named, and check accepts what each sees.
func (c *Cluster) awaitViews(what string, topic *string, check func(view) error) (agreed view) {
	c.t.Helper()
	Eventually(c.t, what, func() error {
		up := c.Up()
		if len(up) == 0 {
			return errors.New("no broker is up")
		}
		for i, b := range up {
			v, err := b.view(topic)
			if err == nil {
				err = check(v)
			}
			if err == nil && i > 0 && (v.topicID != agreed.topicID || !slices.EqualFunc(v.partitions, agreed.partitions, Partition.Equal)) {
				err = fmt.Errorf("it sees %v, and broker %d sees %v", v.partitions, up[i-1].ID, agreed.partitions)
			}
			if err != nil {
				return fmt.Errorf("broker %d: %w", b.ID, err)
			}
			agreed = v
		}
		return nil
	})
	return agreed
}

// Equal reports whether two states are the same.
func (p Partition) Equal(q Partition) bool {
	return p.Leader == q.Leader && p.Epoch == q.Epoch && slices.Equal(p.Replicas, q.Replicas) && slices.Equal(p.ISR, q.ISR)
}

// AwaitPartitions waits until the brokers that are up agree on a topic's
// partitions and ok accepts each, and returns them by number.
func (c *Cluster) AwaitPartitions(topic, what string, ok func(number int32, p Partition) bool) []Partition {
	c.t.Helper()
	return c.awaitViews(what, &topic, func(v view) error {
		for number, p := range v.partitions {
			if !ok(int32(number), p) {
				return fmt.Errorf("partition %d of %s is %+v", number, topic, p)
			}
		}
		return nil
	}).partitions
}

// Partitions returns a topic's partitions by number, once the brokers that are
// up agree on them.
func (c *Cluster) Partitions(topic string) []Partition {
	c.t.Helper()
	return c.AwaitPartitions(topic, "the brokers agree on "+topic, func(int32, Partition) bool { return true })
}

func (c *Cluster) isUp(id int32) bool {
	return slices.ContainsFunc(c.Up(), func(b *Broker) bool { return b.ID == id })
}

// Leader waits until a broker that is up leads a partition, and returns it.
func (c *Cluster) Leader(topic string, partition int32) *Broker {
	c.t.Helper()
	led := func(number int32, p Partition) bool { return number != partition || c.isUp(p.Leader) }
	return c.Broker(c.AwaitPartitions(topic, "a broker that is up leads", led)[partition].Leader)
}

// AwaitISR waits until a partition's in-sync replicas are just these.
func (c *Cluster) AwaitISR(topic string, partition int32, ids ...int32) {
	c.t.Helper()
	want := slices.Sorted(slices.Values(ids))
	c.AwaitPartitions(topic, fmt.Sprint("the ISR is ", want), func(number int32, p Partition) bool {
		return number != partition || slices.Equal(p.ISR, want)
	})
}

// AwaitInSync waits until each of a topic's partitions has a leader, and its
// ISR is just those of its replicas that are up.
func (c *Cluster) AwaitInSync(topic string) []Partition {
	c.t.Helper()
	return c.AwaitPartitions(topic, topic+" is in sync", func(_ int32, p Partition) bool {
		up := slices.DeleteFunc(slices.Sorted(slices.Values(p.Replicas)), func(id int32) bool { return !c.isUp(id) })
		return c.isUp(p.Leader) && slices.Equal(p.ISR, up)
	})
}

// Controller waits until the brokers that are up all name one of themselves as
// the controller, and returns it.
func (c *Cluster) Controller() *Broker {
	c.t.Helper()
	var named []int32
	Eventually(c.t, "the brokers agree on a controller", func() error {
		named = nil
		for _, b := range c.Up() {
			v, err := b.view(nil)
			if err != nil {
				return fmt.Errorf("broker %d: %w", b.ID, err)
			}
			named = append(named, v.controller)
		}
		if len(named) == 0 || slices.Min(named) != slices.Max(named) || !c.isUp(named[0]) {
			return fmt.Errorf("they name %v", named)
		}
		return nil
	})
	return c.Broker(named[0])
}

// NewTopic creates a topic, waits until all the brokers that are up know it, and
// returns its ledger.
func (c *Cluster) NewTopic(topic string, partitions int, settings ...Settings) *Ledger {
	c.t.Helper()
	ledger := c.Endpoint.NewTopic(topic, partitions, settings...)
	c.Partitions(topic)
	return ledger
}

// NewTopicOn is NewTopic with each partition's replicas given, its leader first.
func (c *Cluster) NewTopicOn(topic string, replicas [][]int32, settings ...Settings) *Ledger {
	c.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for number, ids := range replicas {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(number), Replicas: ids})
	}
	for key, value := range (Settings{}).With(settings...) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, wanted)
	resp, err := req.RequestWith(Context(c.t), c.adminClient())
	must(c.t, "create topic "+topic, err)
	must(c.t, "create topic "+topic, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	c.Partitions(topic)
	return NewLedger(topic, len(replicas))
}

// Reassign asks for a partition to have these replicas, and does not wait.
func (c *Cluster) Reassign(topic string, partition int32, replicas ...int32) {
	c.t.Helper()
	var req kadm.AlterPartitionAssignmentsReq
	req.Assign(topic, partition, replicas)
	resps, err := c.Admin().AlterPartitionAssignments(Context(c.t), req)
	must(c.t, "reassign "+topic, err)
	must(c.t, fmt.Sprintf("reassign %s (%s)", topic, resps[topic][partition].ErrMessage), resps[topic][partition].Err)
}

// MoveLeader makes one of a partition's replicas its preferred leader, and has
// it elected as soon as it is in sync.
func (c *Cluster) MoveLeader(topic string, partition int32, to *Broker) {
	c.t.Helper()
	rest := slices.DeleteFunc(c.Partitions(topic)[partition].Replicas, func(id int32) bool { return id == to.ID })
	c.Reassign(topic, partition, append([]int32{to.ID}, rest...)...)
	Eventually(c.t, fmt.Sprintf("broker %d leads partition %d of %s", to.ID, partition, topic), func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
		defer cancel()
		results, err := c.Admin().ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		if p := c.Partitions(topic)[partition]; p.Leader != to.ID {
			return errors.Join(fmt.Errorf("it is %+v", p), err, results[topic][partition].Err)
		}
		return nil
	})
}
