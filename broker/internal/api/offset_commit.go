// OffsetCommit, versions 0 to 10.

package api

import (
	"cmp"
	"context"
	"math"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
)

// offsetsByTopicID is the first version of OffsetCommit and OffsetFetch with ids for names.
const offsetsByTopicID = 10

// offsetCommit leans on the defaults of the fields that a version lacks. Version 0
// thus commits as a client that is no member, to the same store as the others.
func (c *call) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	if c.refuse(req, c.client.Check(acl.Read, acl.Group(req.Group))) {
		return
	}
	var offsets offsetList
	im := c.replicas.Image()
	for _, in := range req.Topics {
		t, missing := c.findOffsetTopic(acl.Read, im, in.Topic, in.TopicID, req.Version >= offsetsByTopicID)
		out := make([]kmsg.OffsetCommitResponseTopicPartition, len(in.Partitions))
		for i, p := range in.Partitions {
			out[i].Partition = p.Partition
			c.gather(&offsets, t, missing, p, &out[i].ErrorCode)
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: in.Topic, TopicID: in.TopicID, Partitions: out})
	}
	c.settle(offsets, func(offsets []group.Offset) error {
		return c.groups.Commit(ctx, group.Commit{
			Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
			Version: req.Version, RetentionMillis: req.RetentionTimeMillis, Offsets: offsets,
		})
	})
}

// offsetList is the offsets of a request that can be committed.
type offsetList struct {
	offsets []group.Offset
	// known holds the codes of the partitions that exist, on which the group's verdict outranks their own.
	known []*int16
}

// gather adds a partition of t to the list, or sets its code. Missing is why t is nil.
func (c *call) gather(list *offsetList, t *meta.Topic, missing error, p kmsg.OffsetCommitRequestTopicPartition, code *int16) {
	if t.Partition(p.Partition) == nil {
		*code = c.code(cmp.Or(missing, error(kerr.UnknownTopicOrPartition)))
		return
	}
	list.known = append(list.known, code)
	if o := committed(t, p); c.fitsMetadata(o.Metadata) {
		list.offsets = append(list.offsets, o)
	} else {
		*code = c.code(kerr.OffsetMetadataTooLarge)
	}
}

// settle commits the list, if any of its partitions exists, and passes on a refusal.
func (c *call) settle(list offsetList, commit func([]group.Offset) error) {
	if len(list.known) == 0 {
		return
	}
	if verdict := c.code(commit(list.offsets)); verdict != 0 {
		for _, code := range list.known {
			*code = verdict
		}
	}
}

// findOffsetTopic goes by name or by id, as the request's version does, for a client that
// may do op to the topic.
func (c *call) findOffsetTopic(op acl.Operation, im *meta.Image, name string, id meta.TopicID, byID bool) (*meta.Topic, error) {
	if byID {
		t := im.TopicByID(id)
		if t == nil {
			return nil, kerr.UnknownTopicID
		}
		name = t.Name
	}
	if err := c.client.Check(op, acl.Topic(name)); err != nil {
		return nil, err
	}
	return findTopic(im, name)
}

func committed(t *meta.Topic, p kmsg.OffsetCommitRequestTopicPartition) group.Offset {
	o := group.Offset{
		Partition: group.Partition{Topic: t.Name, Index: p.Partition}, TopicID: t.ID,
		Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Committed: p.Timestamp,
	}
	if p.Metadata != nil {
		o.Metadata = *p.Metadata
	}
	return o
}

// fitsMetadata counts as Kafka does, in Java's characters, whatever the setting's name says.
func (c *call) fitsMetadata(text string) bool {
	length := 0
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	return length <= c.settings.Groups.MaxMetadataBytes && len(text) <= math.MaxInt16
}
