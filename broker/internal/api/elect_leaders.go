// ElectLeaders, versions 0 to 2.

package api

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// The kinds of election that a client can ask for.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func knownElection(kind int8) bool { return kind == preferredElection || kind == uncleanElection }

// electLeaders takes a null list for all partitions, and then leaves out of the
// answer those that needed no election.
func (c *call) electLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	topics := req.Topics
	im, err := c.imageFor(ctx, acl.Alter, acl.Cluster)
	var outcomes map[topicPartition]error
	if err == nil {
		if topics == nil && knownElection(req.ElectionType) {
			topics = allPartitions(im)
		}
		outcomes, err = c.elect(ctx, im, req.ElectionType, topics)
	}
	// Version 0 has no error for the whole request, so each partition repeats it.
	resp.ErrorCode, _ = c.explain(err)
	for _, t := range topics {
		out := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			outcome := cmp.Or(err, outcomes[topicPartition{t.Topic, index}])
			if req.Topics == nil && errors.Is(outcome, kerr.ElectionNotNeeded) {
				continue
			}
			p := kmsg.ElectLeadersResponseTopicPartition{Partition: index}
			p.ErrorCode, p.ErrorMessage = c.explain(outcome)
			out.Partitions = append(out.Partitions, p)
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func allPartitions(im *meta.Image) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, t := range im.Topics() {
		all := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for index := range int32(len(t.Partitions)) {
			all.Partitions = append(all.Partitions, index)
		}
		topics = append(topics, all)
	}
	return topics
}

// elect holds one election for each partition, however often it is named, and
// returns once this broker's partitions have their new roles.
func (c *call) elect(ctx context.Context, im *meta.Image, kind int8, topics []kmsg.ElectLeadersRequestTopic) (map[topicPartition]error, error) {
	if !knownElection(kind) {
		return nil, meta.Refuse(kerr.InvalidRequest, "there is no election type %d", kind)
	}
	outcomes := make(map[topicPartition]error)
	var names []topicPartition
	var ids []meta.PartitionID
	for _, t := range topics {
		for _, index := range t.Partitions {
			name := topicPartition{t.Topic, index}
			if _, repeated := outcomes[name]; repeated {
				continue
			}
			id, err := name.find(im)
			if outcomes[name] = err; err == nil {
				names, ids = append(names, name), append(ids, id)
			}
		}
	}
	elected, revision, err := c.controller.ElectLeaders(ctx, kind == uncleanElection, ids)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		outcomes[name] = elected[i]
	}
	return outcomes, c.replicas.Await(ctx, revision)
}
