// DeleteTopics, versions 0 to 6.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// deleteTopicsDisabled is the first version with TOPIC_DELETION_DISABLED.
const deleteTopicsDisabled = 3

func (c *call) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	var refs []topicRef
	for _, name := range req.TopicNames {
		refs = append(refs, newTopicRef(&name, meta.TopicID{}))
	}
	for _, t := range req.Topics {
		refs = append(refs, newTopicRef(t.Topic, t.TopicID))
	}

	im, blocked := c.imageForDeletion(ctx)
	// A topic that is given once by name and once by id is given twice.
	resolve := func(ref topicRef) topicRef {
		if blocked != nil {
			return ref
		}
		return c.disclose(im, ref)
	}
	for ref, repeated := range distinct(refs, resolve) {
		err := blocked
		if err == nil && repeated {
			err = errRepeatedTopic
		}
		if err == nil {
			err = c.deleteTopic(ctx, im, ref)
		}
		ref = resolve(ref)
		out := kmsg.DeleteTopicsResponseTopic{Topic: ref.nullableName(), TopicID: ref.id}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Topics = append(resp.Topics, out)
	}
}

// disclose adds the id to a name, or the name to an id, for a client that may know it.
func (c *call) disclose(im *meta.Image, ref topicRef) topicRef {
	t, err := ref.find(im)
	if err != nil {
		return ref
	}
	// A refusal by name carries no id, or it would show that the topic exists.
	sees, deletes := c.sees(t.Name), c.client.May(acl.Delete, acl.Topic(t.Name))
	if c.client.May(acl.Delete, acl.Cluster) || sees && deletes || !ref.named && (sees || deletes) {
		return newTopicRef(&t.Name, t.ID)
	}
	return ref
}

// imageForDeletion returns the current image, or why no topic can be deleted.
func (c *call) imageForDeletion(ctx context.Context) (*meta.Image, error) {
	if c.settings.DeleteTopics {
		return c.currentImage(ctx)
	}
	kind := kerr.TopicDeletionDisabled
	if c.header.Version < deleteTopicsDisabled {
		kind = kerr.InvalidRequest
	}
	return nil, meta.Refuse(kind, "topics cannot be deleted, as delete.topic.enable is false")
}

// findDeletable tells those who may describe a topic that it does not exist.
func (c *call) findDeletable(im *meta.Image, ref topicRef) (*meta.Topic, error) {
	if ref.named && !ref.hasID() && !c.client.May(acl.Delete, acl.Cluster) {
		if err := c.client.Check(acl.Describe, acl.Topic(ref.name)); err != nil {
			return nil, err
		}
	}
	t, err := ref.find(im)
	if err != nil {
		return nil, err
	}
	return t, c.checkTopicOrCluster(acl.Delete, t.Name)
}

func (c *call) deleteTopic(ctx context.Context, im *meta.Image, ref topicRef) error {
	t, err := c.findDeletable(im, ref)
	if err != nil {
		return err
	}
	revision, err := c.cluster.DeleteTopic(ctx, t.ID)
	if err != nil {
		return err
	}
	c.logger.Info("deleted a topic", "topic", t.Name, "id", t.ID)
	return c.replicas.Await(ctx, revision)
}
