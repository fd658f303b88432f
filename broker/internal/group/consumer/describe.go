package consumer

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerMember is the type of a member that speaks this protocol, as all of them do.
const consumerMember = 1

// Describe answers ConsumerGroupDescribe. A member's assignment includes what it has
// yet to give up.
func (g *Group) Describe() kmsg.ConsumerGroupDescribeResponseGroup {
	topics, members := g.cfg.Topics(), g.roster()
	d := kmsg.NewConsumerGroupDescribeResponseGroup()
	d.Group, d.State, d.AssignorName = g.id, g.State(), g.elect(members)
	d.Epoch, d.AssignmentEpoch = g.current.epoch, g.assignment.epoch
	for _, m := range members {
		held := grants{}
		maps.Copy(held, m.assigned)
		maps.Copy(held, m.revoking)
		d.Members = append(d.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: orNull(m.instance), RackID: orNull(m.rack), MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host, MemberType: consumerMember,
			SubscribedTopics: m.names(), SubscribedTopicRegex: new(m.pattern),
			Assignment: describePartitions(topics, held.sorted()), TargetAssignment: describePartitions(topics, m.target),
		})
	}
	return d
}

// describePartitions leaves out deleted topics, which have no name.
func describePartitions(topics Topics, sorted []partition) (a kmsg.Assignment) {
	for id, indexes := range byTopic(sorted) {
		if t, ok := topics.WithID(id); ok {
			a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: id, Topic: t.Name, Partitions: indexes})
		}
	}
	return a
}
