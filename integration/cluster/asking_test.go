package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

// askedCluster sends single requests to chosen brokers, retries none, and puts
// each answer into a few words. Those about records go to partition 0.
type askedCluster struct {
	*harness.Cluster
	t *testing.T
}

// newAskedCluster prepares a cluster in which leaders stay where they are put,
// and no broker loses its lease to a busy machine.
func newAskedCluster(t *testing.T, spec harness.ClusterSpec) askedCluster {
	t.Parallel()
	spec.Settings = harness.Settings{"auto.leader.rebalance.enable": "false", "broker.session.timeout.ms": "30000"}.With(spec.Settings)
	return askedCluster{harness.NewCluster(t, spec), t}
}

func (c askedCluster) expect(what, got, want string) {
	c.t.Helper()
	if got != want {
		c.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (c askedCluster) await(what string, got func() string, want string) {
	c.t.Helper()
	harness.Eventually(c.t, what, func() error {
		if last := got(); last != want {
			return fmt.Errorf("got %q, want %q", last, want)
		}
		return nil
	})
}

func answerFrom[Resp kmsg.Response](c askedCluster, to kmsg.Requestor, req kmsg.Request) Resp {
	c.t.Helper()
	resp, err := to.Request(harness.Context(c.t), req)
	if err != nil {
		c.t.Fatalf("%s: %v", kmsg.NameForKey(req.Key()), err)
	}
	return resp.(Resp)
}

// codeOr is the name of an error code, or else the words for success.
func codeOr(code int16, success string) string {
	if code != 0 {
		return kerr.TypedErrorForCode(code).Message
	}
	return cmp.Or(success, "ok")
}

func hostAndPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// connect returns a connection to one address, with client options of its own.
func (c askedCluster) connect(addr string, opts ...kgo.Opt) *kgo.Broker {
	patient := []kgo.Opt{kgo.SeedBrokers(addr), kgo.RequestTimeoutOverhead(harness.Patience), kgo.ProduceRequestTimeout(harness.Patience)}
	return c.Client(append(patient, opts...)...).SeedBrokers()[0]
}

func (c askedCluster) at(id int32, opts ...kgo.Opt) *kgo.Broker {
	return c.connect(c.Broker(id).Addr, opts...)
}

// redialing sends each request to one broker on a new connection.
type redialing struct {
	cluster askedCluster
	id      int32
}

func (r redialing) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	client := r.cluster.Broker(r.id).Client()
	defer client.Close()
	return client.SeedBrokers()[0].Request(ctx, req)
}

// leaderAckAt is at for a producer with acks=1.
func (c askedCluster) leaderAckAt(id int32) *kgo.Broker {
	return c.at(id, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
}

func (c askedCluster) metadata(to kmsg.Requestor, topic string) *kmsg.MetadataResponse {
	c.t.Helper()
	return answerFrom[*kmsg.MetadataResponse](c, to, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
}

// produce gives the offset of one new record, or the error and any hint.
func (c askedCluster) produce(to kmsg.Requestor, topic string) string {
	c.t.Helper()
	batch := record.Build(record.None, nil, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("snow")})
	resp := answerFrom[*kmsg.ProduceResponse](c, to, &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: c.metadata(to, topic).Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}})
	p := resp.Topics[0].Partitions[0]
	var brokers []kmsg.FetchResponseBroker
	for _, b := range resp.Brokers {
		brokers = append(brokers, kmsg.FetchResponseBroker(b))
	}
	return codeOr(p.ErrorCode, fmt.Sprint(p.BaseOffset)) + hintInWords(p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, brokers)
}

// fetch gives the high watermark, or the error and any hint.
func (c askedCluster) fetch(to kmsg.Requestor, topic string, epoch int32) string {
	c.t.Helper()
	req, in := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	in.CurrentLeaderEpoch, in.PartitionMaxBytes = epoch, 1<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: c.metadata(to, topic).Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{in}}}
	resp := answerFrom[*kmsg.FetchResponse](c, to, req)
	p := resp.Topics[0].Partitions[0]
	return codeOr(p.ErrorCode, fmt.Sprint(p.HighWatermark)) + hintInWords(p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch, resp.Brokers)
}

func hintInWords(leader, epoch int32, brokers []kmsg.FetchResponseBroker) (words string) {
	if leader >= 0 {
		words = fmt.Sprintf(", ask %d in epoch %d", leader, epoch)
	}
	for _, b := range brokers {
		words += fmt.Sprintf(", %d is at %s in %s", b.NodeID, hostAndPort(b.Host, b.Port), *cmp.Or(b.Rack, new("no rack")))
	}
	return words
}

func (c askedCluster) elect(to kmsg.Requestor, kind kadm.ElectLeadersHow, topic string) string {
	c.t.Helper()
	req := kmsg.NewPtrElectLeadersRequest()
	req.ElectionType, req.Topics = int8(kind), []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0}}}
	return codeOr(answerFrom[*kmsg.ElectLeadersResponse](c, to, req).Topics[0].Partitions[0].ErrorCode, "")
}

// described gives what DescribeTopicPartitions says of partition 0.
func (c askedCluster) described(to kmsg.Requestor, topic string) func() string {
	return func() string {
		c.t.Helper()
		req := kmsg.NewPtrDescribeTopicPartitionsRequest()
		req.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}
		p := answerFrom[*kmsg.DescribeTopicPartitionsResponse](c, to, req).Topics[0].Partitions[0]
		slices.Sort(p.ISR)
		words := fmt.Sprintf("%d leads %v, in sync %v", p.LeaderID, p.Replicas, p.ISR)
		for i, ids := range [][]int32{p.EligibleLeaderReplicas, p.LastKnownELR, p.OfflineReplicas} {
			if len(ids) > 0 {
				words += fmt.Sprintf(", %s %v", []string{"eligible", "once eligible", "offline"}[i], ids)
			}
		}
		return words
	}
}

// brokers gives what DescribeCluster lists.
func (c askedCluster) brokers(to kmsg.Requestor, fencedToo bool) string {
	c.t.Helper()
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = fencedToo
	var all []string
	for _, b := range answerFrom[*kmsg.DescribeClusterResponse](c, to, req).Brokers {
		words := fmt.Sprint(b.NodeID, " in ", *cmp.Or(b.Rack, new("no rack")))
		if b.IsFenced {
			words += " fenced"
		}
		all = append(all, words)
	}
	return strings.Join(all, "; ")
}
