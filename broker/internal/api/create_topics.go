// CreateTopics, versions 0 to 7.

package api

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/controller"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	// useDefault, as a partition count or replication factor, asks for the broker's.
	useDefault = -1

	// maxNewPartitions is Kafka's bound on what one request creates.
	maxNewPartitions = 10_000
)

// A newTopic is a topic that has passed every check.
type newTopic struct {
	id       meta.TopicID // zero until it is created
	replicas [][]int32
	config   map[string]string
}

func (c *call) createTopics(ctx context.Context, req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	excess := c.checkTotalPartitions(req.Topics)
	for in, repeated := range distinctTopics(req.Topics) {
		out := kmsg.NewCreateTopicsResponseTopic()
		out.Topic, out.Configs = in.Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		var t newTopic
		err := excess
		switch {
		case err != nil:
		case repeated:
			err = errRepeatedTopic
		case in.Topic != metadataTopic: // which is refused to all alike
			err = c.checkTopicOrCluster(acl.Create, in.Topic)
		}
		if err == nil {
			t, err = c.createTopic(ctx, in, req.ValidateOnly)
		}
		if err == nil {
			c.describeNewTopic(t, &out)
		}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Topics = append(resp.Topics, out)
	}
}

func distinctTopics(topics []kmsg.CreateTopicsRequestTopic) iter.Seq2[kmsg.CreateTopicsRequestTopic, bool] {
	return distinct(topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
}

// checkTotalPartitions counts the topics that would be tried.
func (c *call) checkTotalPartitions(topics []kmsg.CreateTopicsRequestTopic) error {
	var total int64
	for t, repeated := range distinctTopics(topics) {
		switch {
		case repeated, !c.mayTopicOrCluster(acl.Create, t.Topic):
		case len(t.ReplicaAssignment) > 0:
			total += int64(len(t.ReplicaAssignment))
		case t.NumPartitions == useDefault:
			total += int64(c.settings.NumPartitions)
		default:
			total += int64(max(t.NumPartitions, 0))
		}
	}
	if total > maxNewPartitions {
		return meta.Refuse(kerr.PolicyViolation, "one request may create %d partitions, not %d", maxNewPartitions, total)
	}
	return nil
}

// createTopic returns once this broker has opened its partitions of the topic.
func (c *call) createTopic(ctx context.Context, in kmsg.CreateTopicsRequestTopic, validateOnly bool) (t newTopic, err error) {
	internal := c.internal[in.Topic]
	if internal != nil {
		in = internal.shape(in)
	} else if reserved(in.Topic) {
		return t, meta.Refuse(kerr.InvalidRequest, "the name %s is reserved for an internal topic", in.Topic)
	}
	im, err := c.currentImage(ctx)
	if err != nil {
		return t, err
	}
	// As in Kafka, a fault of the name outranks one of the settings, and that one of the replicas.
	if err := im.CheckNewName(in.Topic); err != nil {
		return t, err
	}
	if t.config, err = c.newTopicConfig(in.Configs); err != nil {
		return t, err
	}
	if t.replicas, err = c.placeTopic(im, in); err != nil {
		return t, err
	}
	if t.config, err = internal.keepSafe(t.config); err != nil {
		return t, err
	}
	if err := checkUpgraded(im, in.Topic); err != nil {
		return t, err
	}
	if internal == nil { // Without those, no group or transaction could go on.
		placed, err := c.fit(controller.Growth{Topic: in.Topic, Replicas: t.replicas, Manual: len(in.ReplicaAssignment) > 0})
		if err != nil {
			return t, err
		}
		defer placed()
	}
	if validateOnly {
		return t, nil
	}
	var revision int64
	if t.id, revision, err = c.cluster.CreateTopic(ctx, in.Topic, t.replicas, t.config); err != nil {
		return t, err
	}
	c.logger.Info("created a topic", "topic", in.Topic, "id", t.id, "partitions", len(t.replicas))
	return t, c.replicas.Await(ctx, revision)
}

// fit keeps new partitions within max.partitions.per.broker, as Placing.Fit does.
func (c *call) fit(g controller.Growth) (placed func(), err error) {
	return c.placing.Fit(c.cluster.Image, g, c.settings.At(c.cluster.Image()).MaxBrokerPartitions)
}

func (c *call) placeTopic(im *meta.Image, in kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	partitions, factor := in.NumPartitions, in.ReplicationFactor
	if len(in.ReplicaAssignment) > 0 {
		manual, err := manualAssignment(in)
		if err != nil {
			return nil, err
		}
		return controller.PlaceTopic(im, in.Topic, partitions, factor, manual)
	}
	if partitions == useDefault {
		partitions = c.settings.NumPartitions
	}
	if factor == useDefault {
		factor = c.settings.ReplicationFactor
	}
	return controller.PlaceTopic(im, in.Topic, partitions, factor, nil)
}

// manualAssignment returns the replicas that a client chose, by partition.
func manualAssignment(in kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if in.NumPartitions != useDefault || in.ReplicationFactor != useDefault {
		return nil, meta.Refuse(kerr.InvalidRequest, "with a manual assignment, the partition count and replication factor must be -1")
	}
	manual := make([][]int32, len(in.ReplicaAssignment))
	seen := make([]bool, len(manual))
	for _, a := range in.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(manual) || seen[a.Partition] {
			return nil, meta.Refuse(kerr.InvalidReplicaAssignment, "a manual assignment must list each partition from 0 to %d once", len(manual)-1)
		}
		manual[a.Partition], seen[a.Partition] = a.Replicas, true
	}
	return manual, nil
}

func (c *call) newTopicConfig(configs []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	values := make(map[string]string, len(configs))
	for _, setting := range configs {
		if setting.Value == nil {
			return nil, meta.Refuse(kerr.InvalidConfig, "%s has no value", setting.Name)
		}
		values[setting.Name] = *setting.Value
	}
	return c.replicas.Settings().CheckTopic(nil, values)
}

func (c *call) describeNewTopic(t newTopic, out *kmsg.CreateTopicsResponseTopic) {
	if out.TopicID = t.id; !c.client.May(acl.DescribeConfigs, acl.Topic(out.Topic)) {
		out.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	out.NumPartitions, out.ReplicationFactor = int32(len(t.replicas)), int16(len(t.replicas[0]))
	for _, e := range c.replicas.Settings().DescribeTopic(t.config) {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: int8(e.Source), IsSensitive: e.Sensitive,
		})
	}
}
