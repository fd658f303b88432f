package api

import (
	"slices"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// A request checks a name before it looks the name up, so that a client without the
// ACL gets the same answer whether or not the name exists. A topic's id has to be
// looked up first; an unknown one is no secret, as ids cannot be guessed.

// denies reports whether the client may not do op to r, and then sets code.
func (c *call) denies(op acl.Operation, r acl.Resource, code *int16) bool {
	err := c.client.Check(op, r)
	if err != nil {
		*code = c.code(err)
	}
	return err != nil
}

// isBroker reports whether the client has the right that brokers need of each other.
func (c *call) isBroker() bool { return c.client.May(acl.ClusterAction, acl.Cluster) }

// sees reports whether the client may learn of a topic.
func (c *call) sees(topic string) bool { return sight{c.client}.Sees(topic) }

// A sight is a client as a consumer group knows it.
type sight struct{ client acl.Client }

func (s sight) Sees(topic string) bool { return s.client.May(acl.Describe, acl.Topic(topic)) }

// visibleTopics is what "all topics" means to the client.
func (c *call) visibleTopics(im *meta.Image) []*meta.Topic {
	return slices.DeleteFunc(slices.Clone(im.Topics()), func(t *meta.Topic) bool { return !c.sees(t.Name) })
}

// checkTopicOrCluster is for Create and Delete, where an ACL on the cluster covers every topic.
func (c *call) checkTopicOrCluster(op acl.Operation, topic string) error {
	if c.client.May(op, acl.Cluster) {
		return nil
	}
	return c.client.Check(op, acl.Topic(topic))
}

func (c *call) mayTopicOrCluster(op acl.Operation, topic string) bool {
	return c.client.May(op, acl.Cluster) || c.client.May(op, acl.Topic(topic))
}

// checkTxnOffsets is for the requests that put a group's offsets in a transaction.
func (c *call) checkTxnOffsets(transactionalID, group string) error {
	if err := c.client.Check(acl.Write, acl.TransactionalID(transactionalID)); err != nil {
		return err
	}
	return c.client.Check(acl.Read, acl.Group(group))
}

// clusterOperations is the bit set of what the client may do to the cluster, if it may know.
func (c *call) clusterOperations() int32 {
	if c.client.Check(acl.Describe, acl.Cluster) != nil {
		return 0
	}
	return c.client.Operations(acl.Cluster)
}
