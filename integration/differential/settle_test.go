package differential

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// settle waits until what a request has set off is over on both sides, so that
// no later answer depends on timing.
func (h *history) settle(req kmsg.Request, answers ...kmsg.Response) {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		for _, t := range req.Topics {
			h.unsettled[h.topicName(t.Topic, t.TopicID)] = true
		}
	case *kmsg.DeleteRecordsRequest:
		for _, t := range req.Topics {
			h.unsettled[t.Topic] = true
		}
	case *kmsg.CreateTopicsRequest, *kmsg.DeleteTopicsRequest, *kmsg.CreatePartitionsRequest,
		*kmsg.AlterPartitionAssignmentsRequest, *kmsg.ElectLeadersRequest:
		if tookEffect(req, answers) {
			h.settleMetadata()
		}
	case *kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest:
		if tookEffect(req, answers) {
			h.mark()
			h.mark()
		}
	}
}

func tookEffect(req kmsg.Request, answers []kmsg.Response) bool {
	if dry := reflect.ValueOf(req).Elem().FieldByName("ValidateOnly"); dry.IsValid() && dry.Bool() {
		return false
	}
	return slices.ContainsFunc(answers, func(resp kmsg.Response) bool {
		if resp == nil {
			return false
		}
		_, successes := describe(reflect.ValueOf(resp), "").outcomes()
		return successes > 0
	})
}

// await waits until check passes on both sides.
func (h *history) await(what string, check func(*side) error) {
	for _, s := range []*side{h.firn, h.kafka} {
		harness.Eventually(h.t, fmt.Sprintf("in %s, after step %d, %s", s.name, h.step, what), func() error { return check(s) })
	}
}

// settleMetadata waits until every broker acts on all changes so far, and then
// learns the topics. Kafka's brokers show a change before they act on it, but
// act on it before they show the next: hence two marks.
func (h *history) settleMetadata() {
	h.await("the moves that can end have ended", (*side).checkMovesEnded)
	h.mark()
	h.mark()
	for _, s := range []*side{h.firn, h.kafka} {
		all, err := query[*kmsg.MetadataResponse](s, 1, &kmsg.MetadataRequest{Version: 12})
		harness.Check(h.t, err)
		s.learn(aText, *all.ClusterID, "the cluster")
		slices.SortFunc(all.Topics, func(a, b kmsg.MetadataResponseTopic) int { return strings.Compare(*a.Topic, *b.Topic) })
		for _, t := range all.Topics {
			s.learnNext(aTopicID, idText(t.TopicID), fmt.Sprintf("%.11s#", *t.Topic))
		}
		if s == h.kafka {
			s.generalize(all)
			h.learnTopics(all.Topics)
		}
	}
}

// mark changes a setting of markTopic, and waits until every broker shows it.
func (h *history) mark() {
	h.marks++
	const setting = "retention.bytes"
	value := fmt.Sprint(h.marks)
	for _, s := range []*side{h.firn, h.kafka} {
		_, err := query[*kmsg.AlterConfigsResponse](s, 1, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markTopic,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: setting, Value: &value}},
		}}})
		harness.Check(h.t, err)
	}
	h.await("every broker has the latest metadata", func(s *side) error {
		for broker := range eachBroker {
			resp, err := query[*kmsg.DescribeConfigsResponse](s, broker, &kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
				{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: markTopic, ConfigNames: []string{setting}},
			}})
			if err != nil {
				return err
			}
			if shown := resp.Resources[0].Configs; len(shown) == 0 || *shown[0].Value != value {
				return fmt.Errorf("broker %d lacks mark %s", broker, value)
			}
		}
		return nil
	})
}

// checkMovesEnded passes over the moves to stoppedBroker, once their other
// replicas are in sync.
func (s *side) checkMovesEnded() error {
	moves, err := query[*kmsg.ListPartitionReassignmentsResponse](s, 1, kmsg.NewPtrListPartitionReassignmentsRequest())
	if err != nil {
		return err
	}
	for _, t := range moves.Topics {
		state, err := query[*kmsg.MetadataResponse](s, 1, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.Topic}}})
		if err != nil {
			return err
		}
		for _, move := range t.Partitions {
			stuck := func(p kmsg.MetadataResponseTopicPartition) bool {
				return p.Partition == move.Partition && len(p.ISR) == len(move.Replicas)-1
			}
			if !slices.Contains(move.AddingReplicas, stoppedBroker) || !slices.ContainsFunc(state.Topics[0].Partitions, stuck) {
				return fmt.Errorf("%s is moving: %+v", t.Topic, move)
			}
		}
	}
	return nil
}

// settleLogs waits until all replicas of the topics that were written agree on
// where the logs start and end, and have committed all of them.
func (h *history) settleLogs() {
	for name := range h.unsettled {
		if t := h.topics[name]; t != nil {
			for _, p := range t.partitions {
				h.await(fmt.Sprintf("the replicas of %s-%d agree", name, p.index), func(s *side) (err error) {
					p.start, p.end, err = s.agreedBounds(p)
					return err
				})
			}
		}
	}
	clear(h.unsettled)
}

func (s *side) agreedBounds(p *partition) (start, end int64, err error) {
	for i, broker := range p.inSync {
		resp, err := query[*kmsg.ListOffsetsResponse](s, broker, &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: debuggingReplica, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: p.topic.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, Timestamp: harness.Latest}}},
		}})
		if err != nil {
			return 0, 0, err
		}
		logEnd := resp.Topics[0].Partitions[0].Offset
		fetched, err := query[*kmsg.FetchResponse](s, broker, fetchOf(12, p, logEnd))
		if err != nil {
			return 0, 0, err
		}
		got := fetched.Topics[0].Partitions[0]
		if i == 0 {
			start, end = got.LogStartOffset, logEnd
		}
		if got.ErrorCode != 0 || got.LogStartOffset != start || got.HighWatermark != end || logEnd != end {
			return 0, 0, fmt.Errorf("broker %d has %d to %d of %d (%s), and the first %d to %d",
				broker, got.LogStartOffset, got.HighWatermark, logEnd, fmt.Sprint(kerr.ErrorForCode(got.ErrorCode)), start, end)
		}
	}
	return start, end, nil
}
