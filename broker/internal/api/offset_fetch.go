// OffsetFetch, versions 0 to 10.

package api

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group"
)

// The first versions of OffsetFetch with each feature.
const (
	offsetFetchGroupError = 2 // before it, each partition carries the group's error
	offsetFetchManyGroups = 8
)

const (
	// maxOffsetFetchBytes bounds a response. A short request can ask for the same
	// large group many times.
	maxOffsetFetchBytes = 128 << 20
	// fetchedOffsetBytes is about the memory of one offset, without its metadata.
	fetchedOffsetBytes = 100
)

type (
	fetchedTopic  = kmsg.OffsetFetchResponseGroupTopic
	fetchedOffset = kmsg.OffsetFetchResponseGroupTopicPartition
)

func (c *call) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	room := maxOffsetFetchBytes
	if req.Version < offsetFetchManyGroups {
		c.fetchOneGroup(ctx, req, resp, &room)
		return
	}
	for _, in := range req.Groups {
		topics, err := c.fetchOffsets(ctx, in, req.RequireStable, &room)
		resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: in.Group, Topics: topics, ErrorCode: c.code(err)})
	}
}

// fetchOneGroup translates the older versions to the newer and back.
func (c *call) fetchOneGroup(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse, room *int) {
	in := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil {
		in.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		in.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	topics, err := c.fetchOffsets(ctx, in, req.RequireStable, room)
	if resp.ErrorCode = c.code(err); err != nil && req.Version < offsetFetchGroupError {
		for _, t := range in.Topics {
			topics = append(topics, unfetched(t, resp.ErrorCode))
		}
	}
	for _, t := range topics {
		out := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out.Partitions = append(out.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, out)
	}
}

// fetchOffsets answers for one group, and takes what that weighs from room.
func (c *call) fetchOffsets(ctx context.Context, in kmsg.OffsetFetchRequestGroup, stable bool, room *int) (topics []fetchedTopic, err error) {
	if *room < 0 || c.evicted != nil {
		return nil, kerr.InvalidRequest
	}
	if err := c.client.Check(acl.Describe, acl.Group(in.Group)); err != nil {
		return nil, err
	}
	fetch := group.Fetch{Group: in.Group, MemberID: in.MemberID, MemberEpoch: in.MemberEpoch, All: in.Topics == nil, Stable: stable}
	var known []kmsg.OffsetFetchRequestGroupTopic
	var refused []fetchedTopic
	for _, t := range in.Topics {
		switch found, err := c.findOffsetTopic(acl.Describe, c.replicas.Image(), t.Topic, t.TopicID, c.header.Version >= offsetsByTopicID); {
		case err == nil:
			t.Topic = found.Name
		case !errors.Is(err, kerr.UnknownTopicOrPartition): // A name that is no topic's merely has no offsets.
			refused = append(refused, unfetched(t, c.code(err)))
			continue
		}
		known = append(known, t)
		for _, index := range t.Partitions {
			fetch.Partitions = append(fetch.Partitions, group.Partition{Topic: t.Topic, Index: index})
		}
	}
	offsets, err := c.groups.Fetch(ctx, fetch)
	bytes := 0
	for _, o := range offsets {
		bytes += fetchedOffsetBytes + len(o.Metadata)
	}
	*room -= bytes
	switch {
	case err != nil:
		return nil, err
	case *room < 0 || !c.hold(bytes):
		return nil, kerr.InvalidRequest
	case fetch.All:
		return slices.DeleteFunc(byTopic(offsets), func(t fetchedTopic) bool { return !c.sees(t.Topic) }), nil
	}
	for _, t := range known {
		out := fetchedTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, o := range offsets[:len(t.Partitions)] {
			out.Partitions = append(out.Partitions, answerOffset(o))
		}
		topics, offsets = append(topics, out), offsets[len(t.Partitions):]
	}
	return append(topics, refused...), nil
}

// byTopic takes offsets that are in order.
func byTopic(offsets []group.Offset) (topics []fetchedTopic) {
	for i, o := range offsets {
		if i == 0 || o.Topic != offsets[i-1].Topic {
			topics = append(topics, fetchedTopic{Topic: o.Topic, TopicID: o.TopicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, answerOffset(o))
	}
	return topics
}

func answerOffset(o group.Offset) fetchedOffset {
	out := fetchedOffset{Partition: o.Index, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: new(o.Metadata)}
	if o.Unstable {
		out.ErrorCode = kerr.UnstableOffsetCommit.Code
	}
	return out
}

func unfetched(t kmsg.OffsetFetchRequestGroupTopic, code int16) fetchedTopic {
	out := fetchedTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, index := range t.Partitions {
		p := answerOffset(group.NoOffset(group.Partition{Index: index}))
		p.ErrorCode = code
		out.Partitions = append(out.Partitions, p)
	}
	return out
}
