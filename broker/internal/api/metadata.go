// Metadata, versions 0 to 13.

package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// The first versions of Metadata with each feature.
const (
	metadataCreationFlag     = 4 // before it, every request allows creation
	metadataListenerNotFound = 6
	metadataTopicIDs         = 12 // the field is there from 10, but Kafka refuses it
)

// autoCreateTimeout is short, since the client asks again anyway and its other
// requests wait behind this one.
const autoCreateTimeout = 2 * time.Second

// describedBytes is about what a topic, a partition, a group or a member takes in an answer.
const describedBytes = 200

func (c *call) metadata(ctx context.Context, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	wanted := wantedTopics(req)
	if req.Version < metadataTopicIDs && slices.ContainsFunc(wanted, func(ref topicRef) bool { return !ref.named }) {
		c.refuseMetadata(req, resp)
		return
	}
	var uncreated map[string]error
	if c.settings.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < metadataCreationFlag) {
		uncreated = c.autoCreate(ctx, wanted)
	}

	v := c.view(c.replicas.Image(), c.listener)
	c.parting = v.isolated
	resp.ClusterID, resp.ControllerID = &v.image.Cluster.ID, v.controller()
	for _, b := range v.image.Brokers() {
		if at, ok := b.Endpoints[c.listener]; ok && v.up(b.ID) {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: rack(b)})
		}
	}
	var all []*meta.Topic
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		all = c.visibleTopics(v.image)
	}
	if !c.hold(describedBytes * described(v.image, all, wanted)) {
		return
	}
	for _, t := range all {
		resp.Topics = append(resp.Topics, c.topicMetadata(v, t))
	}
	for _, ref := range wanted {
		resp.Topics = append(resp.Topics, c.wantedMetadata(v, ref, uncreated[ref.name]))
	}

	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.clusterOperations()
	}
	if req.IncludeTopicAuthorizedOperations {
		for i := range resp.Topics {
			if t := &resp.Topics[i]; t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
				t.AuthorizedOperations = c.client.Operations(acl.Topic(*t.Topic))
			}
		}
	}
}

// described counts the topics and partitions that an answer will list.
func described(im *meta.Image, all []*meta.Topic, wanted []topicRef) (n int) {
	for _, t := range all {
		n += 1 + len(t.Partitions)
	}
	for _, ref := range wanted {
		if t := cmp.Or(im.Topic(ref.name), im.TopicByID(ref.id)); t != nil {
			n += len(t.Partitions)
		}
	}
	return n
}

// refuseMetadata answers a request that has topic ids before its version allows them.
func (c *call) refuseMetadata(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	for _, in := range req.Topics {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.TopicID, out.ErrorCode = cmp.Or(in.Topic, new("")), in.TopicID, c.code(kerr.InvalidRequest)
		resp.Topics = append(resp.Topics, out)
	}
}

// wantedTopics lists each topic of the request once. An id outranks a name.
func wantedTopics(req *kmsg.MetadataRequest) []topicRef {
	key := func(t kmsg.MetadataRequestTopic) topicRef {
		if ref := newTopicRef(nil, t.TopicID); ref.hasID() {
			return ref
		}
		return newTopicRef(t.Topic, t.TopicID)
	}
	var wanted []topicRef
	for t := range distinct(req.Topics, key) {
		wanted = append(wanted, key(t))
	}
	return wanted
}

// autoCreate creates the named topics that are missing, and returns the reason
// for each that it could not. Unlike Kafka it waits for them, which spares the
// client a retry.
func (c *call) autoCreate(ctx context.Context, wanted []topicRef) map[string]error {
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	uncreated := make(map[string]error)
	for _, ref := range wanted {
		if !ref.named || c.replicas.Image().Topic(ref.name) != nil || !c.sees(ref.name) {
			continue
		}
		err := c.checkTopicOrCluster(acl.Create, ref.name)
		switch {
		case err != nil || meta.CheckName(ref.name) != nil:
		case c.internal[ref.name] != nil:
			err = c.ensure(ctx, c.internal[ref.name])
		case !reserved(ref.name):
			_, err = c.createTopic(ctx, kmsg.CreateTopicsRequestTopic{Topic: ref.name, NumPartitions: -1, ReplicationFactor: -1}, false)
		}
		if errors.Is(err, kerr.TopicAlreadyExists) || kafkaError(err, nil) == kerr.RequestTimedOut {
			err = kerr.LeaderNotAvailable // it may be on its way
		}
		uncreated[ref.name] = err
	}
	return uncreated
}

func (c *call) wantedMetadata(v view, ref topicRef, uncreated error) kmsg.MetadataResponseTopic {
	t, err := ref.find(v.image)
	var denied error
	if t != nil {
		denied = c.client.Check(acl.Describe, acl.Topic(t.Name))
	} else if ref.named {
		denied = c.client.Check(acl.Describe, acl.Topic(ref.name))
	}
	switch {
	case denied != nil:
		err = denied
	case v.vouch() != nil:
		err = v.vouch()
	case err == nil:
		return c.topicMetadata(v, t)
	case uncreated != nil:
		err = uncreated
	case ref.named && meta.CheckName(ref.name) != nil:
		err = kerr.InvalidTopicException
	}
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal, out.ErrorCode = ref.nullableName(), ref.id, denied == nil && meta.Internal(ref.name), c.code(err)
	return out
}

func (c *call) topicMetadata(v view, t *meta.Topic) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal = &t.Name, t.ID, meta.Internal(t.Name)
	if out.ErrorCode = c.code(v.vouch()); out.ErrorCode != 0 {
		out.TopicID = meta.TopicID{} // the name may have passed to another topic
		return out
	}
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, p := range t.Partitions {
		out.Partitions[i] = c.partitionMetadata(v, p)
		out.Partitions[i].Partition = int32(i)
	}
	return out
}

func (c *call) partitionMetadata(v view, p *meta.Partition) kmsg.MetadataResponseTopicPartition {
	out := kmsg.MetadataResponseTopicPartition{
		Leader: v.leaderOf(p), LeaderEpoch: p.Epoch, Replicas: p.Replicas, ISR: v.intact(p.ISR), OfflineReplicas: v.offline(p),
	}
	if c.header.Version == 0 && len(out.OfflineReplicas) > 0 {
		// The first clients fail on a replica that is not among the brokers.
		offline := func(id int32) bool { return !v.reachable(id) }
		out.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), offline)
		out.ISR = slices.DeleteFunc(out.ISR, offline)
		out.ErrorCode = c.code(kerr.ReplicaNotAvailable)
	}
	switch {
	case out.Leader != meta.NoBroker:
	case v.up(p.Leader.ID) && c.header.Version >= metadataListenerNotFound:
		out.ErrorCode = c.code(kerr.ListenerNotFound)
	default:
		out.ErrorCode = c.code(kerr.LeaderNotAvailable)
	}
	return out
}
