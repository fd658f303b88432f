package cluster

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
)

// The racks of brokers 1 to 4.
var rackOf = map[int32]string{1: "east", 2: "east", 3: "north", 4: "west"}

func TestClientFranzGoSeesFourBrokersInThreeRacks(t *testing.T) {
	c := newAskedCluster(t, harness.ClusterSpec{Brokers: 4, Settings: harness.Settings{
		"replica.selector.class":  "org.apache.kafka.common.replica.RackAwareReplicaSelector",
		"replica.fetch.max.bytes": "16384",
	}})
	side := map[int32]string{1: harness.FreeAddr(t), 2: harness.FreeAddr(t)} // a listener that the others lack
	for _, b := range c.Brokers {
		b.Settings["broker.rack"] = rackOf[b.ID]
		if addr, ok := side[b.ID]; ok {
			b.Settings["listeners"] += ",SIDE://" + addr
			b.Settings["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,SIDE:PLAINTEXT"
		}
	}
	c.Start()

	c.checkPlacement()
	c.checkEpochsAndHints()
	c.checkSideListener(side)
	c.checkFetchFromFollower()
	c.checkReassignment()
	c.checkThrottle("leader", 1)
	c.checkThrottle("follower", 4)
	c.checkLossOfReplicas()
	c.checkUnregistering()
}

func (c askedCluster) create(topic string, factor int16) string {
	c.t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: factor}}
	return codeOr(answerFrom[*kmsg.CreateTopicsResponse](c, c.at(2), req).Topics[0].ErrorCode, "")
}

func (c askedCluster) checkPlacement() {
	c.expect("the brokers", c.brokers(c.at(3), true), "1 in east; 2 in east; 3 in north; 4 in west")
	c.expect("five replicas", c.create("wide", 5), "INVALID_REPLICATION_FACTOR")

	c.NewTopic("placed", 4)
	grown, err := c.Admin().UpdatePartitions(harness.Context(c.t), 8, "placed")
	harness.Check(c.t, err)
	harness.Check(c.t, grown.Error())
	// Whichever broker took the request, any other describes its effect.
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	led := map[int32]int{}
	for _, p := range answerFrom[*kmsg.DescribeTopicPartitionsResponse](c, c.at(4), req).Topics[0].Partitions {
		var racks []string
		for _, id := range p.Replicas {
			racks = append(racks, rackOf[id])
		}
		slices.Sort(racks)
		c.expect(fmt.Sprint("the racks of ", p.Replicas), fmt.Sprint(racks), "[east north west]")
		c.expect("a new partition's leader and ISR", fmt.Sprint(p.LeaderID, len(p.ISR)), fmt.Sprint(p.Replicas[0], 3))
		led[p.LeaderID]++
	}
	c.expect("partitions by leader", fmt.Sprint(led), "map[1:2 2:2 3:2 4:2]")
	c.DeleteTopic("placed")
}

func (c askedCluster) checkEpochsAndHints() {
	const topic = "hinted"
	c.NewTopicOn(topic, [][]int32{{1, 2}})
	former, leader, outsider := c.at(1), c.at(2), c.at(3)
	c.expect("the first leader", c.produce(former, topic), "0")
	c.expect("an election of the leader", c.elect(outsider, kadm.ElectPreferredReplica, topic), "ELECTION_NOT_NEEDED")
	c.Reassign(topic, 0, 2, 1)
	c.await("a new order elects nobody", c.described(outsider, topic), "1 leads [2 1], in sync [1 2]")
	c.expect("an election", c.elect(outsider, kadm.ElectPreferredReplica, topic), "ok")
	c.await("its outcome", c.described(former, topic), "2 leads [2 1], in sync [1 2]")
	epoch := c.Partitions(topic)[0].Epoch

	hint := fmt.Sprintf(", ask 2 in epoch %d, 2 is at %s in east", epoch, c.Broker(2).Addr)
	for _, b := range []*kgo.Broker{former, outsider} {
		c.expect("a produce elsewhere", c.produce(b, topic), "NOT_LEADER_FOR_PARTITION"+hint)
	}
	c.expect("a fetch elsewhere", c.fetch(outsider, topic, epoch), "NOT_LEADER_FOR_PARTITION"+hint)
	c.expect("a fetch from a follower", c.fetch(former, topic, epoch), "1")
	c.expect("a stale fetch from the former leader", c.fetch(former, topic, epoch-1), "FENCED_LEADER_EPOCH"+hint)
	c.expect("a produce by name", c.produce(c.at(1, kgo.MaxVersions(kversion.V3_7_0())), topic), "NOT_LEADER_FOR_PARTITION"+hint)
	old := c.at(1, kgo.MaxVersions(kversion.V3_6_0()))
	c.expect("a produce from before hints", c.produce(old, topic), "NOT_LEADER_FOR_PARTITION")
	c.expect("a fetch from before hints", c.fetch(old, topic, epoch-1), "FENCED_LEADER_EPOCH")
	c.expect("a fetch from before reads from followers", c.fetch(c.at(1, kgo.MaxVersions(kversion.V2_2_0())), topic, epoch), "NOT_LEADER_FOR_PARTITION")

	c.expect("the hinted leader", c.produce(leader, topic), "1")
	for given, want := range map[int32]string{-1: "2", epoch - 1: "FENCED_LEADER_EPOCH", epoch: "2", epoch + 1: "UNKNOWN_LEADER_EPOCH"} {
		in := fmt.Sprintf(" in epoch %d of %d", given, epoch)
		c.expect("a fetch"+in, c.fetch(leader, topic, given), want)
		c.expect("the latest offset"+in, c.latest(leader, topic, given), want)
		c.expect("the epoch's end"+in, c.epochEnd(leader, topic, given, epoch), want)
	}
	c.expect("the former epoch's end", c.epochEnd(leader, topic, epoch, epoch-1), "1")
	c.expect("a follower's latest offset", c.latest(former, topic, epoch), "NOT_LEADER_FOR_PARTITION")
	c.expect("a follower's epoch", c.epochEnd(former, topic, epoch, epoch), "NOT_LEADER_FOR_PARTITION")
}

func (c askedCluster) latest(to kmsg.Requestor, topic string, current int32) string {
	c.t.Helper()
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{CurrentLeaderEpoch: current, Timestamp: harness.Latest},
	}}}
	p := answerFrom[*kmsg.ListOffsetsResponse](c, to, req).Topics[0].Partitions[0]
	return codeOr(p.ErrorCode, fmt.Sprint(p.Offset))
}

func (c askedCluster) epochEnd(to kmsg.Requestor, topic string, current, epoch int32) string {
	c.t.Helper()
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{CurrentLeaderEpoch: current, LeaderEpoch: epoch},
	}}}
	p := answerFrom[*kmsg.OffsetForLeaderEpochResponse](c, to, req).Topics[0].Partitions[0]
	return codeOr(p.ErrorCode, fmt.Sprint(p.EndOffset))
}

func (c askedCluster) checkSideListener(addrs map[int32]string) {
	c.NewTopicOn("near", [][]int32{{2, 3}})
	c.NewTopicOn("far", [][]int32{{3, 1}})
	side := c.connect(addrs[1])

	resp, listed := c.metadata(side, "far"), map[int32]string{}
	for _, b := range resp.Brokers {
		listed[b.NodeID] = hostAndPort(b.Host, b.Port)
	}
	if !maps.Equal(listed, addrs) || listed[resp.ControllerID] == "" {
		c.t.Errorf("the brokers are %v with controller %d, want %v with one of them", listed, resp.ControllerID, addrs)
	}
	p := resp.Topics[0].Partitions[0]
	c.expect("a leader without the listener", fmt.Sprint(codeOr(p.ErrorCode, ""), " ", p.Leader, p.OfflineReplicas), "LISTENER_NOT_FOUND -1 [3]")
	c.expect("no hint at it", c.produce(side, "far"), "NOT_LEADER_FOR_PARTITION")
	c.expect("a leader with it", c.described(side, "near")(), "2 leads [2 3], in sync [2 3], offline [3]")
	c.expect("a hint at it", c.produce(side, "near"), "NOT_LEADER_FOR_PARTITION, ask 2 in epoch 0, 2 is at "+addrs[2]+" in east")
}

// sources notes which brokers a consumer gets its records from.
type sources struct{ sync.Map }

func (s *sources) OnFetchBatchRead(b kgo.BrokerMetadata, _ string, _ int32, _ kgo.FetchBatchMetrics) {
	s.Store(b.NodeID, true)
}

func (c askedCluster) checkFetchFromFollower() {
	ledger := c.NewTopicOn("racked", [][]int32{{1, 2, 3}})
	ledger.Produce(c.t, c.Client(), harness.Load{Batches: 3, Records: 5, Size: 100})
	for rack, want := range map[string]string{"north": "[3]", "east": "[1]", "west": "[1]", "": "[1]"} {
		var from sources
		c.Verify(ledger, kgo.Rack(rack), kgo.WithHooks(&from))
		var ids []int32
		for id := range from.Range {
			ids = append(ids, id.(int32))
		}
		c.expect(fmt.Sprintf("who serves rack %q", rack), fmt.Sprint(ids), want)
	}
}

// checkUnregistering leaves broker 4 stopped and forgotten.
func (c askedCluster) checkUnregistering() {
	via := c.at(1)
	unregister := func() string {
		return codeOr(answerFrom[*kmsg.UnregisterBrokerResponse](c, via, &kmsg.UnregisterBrokerRequest{BrokerID: 4}).ErrorCode, "")
	}
	c.expect("unregistering a live broker", unregister(), "INVALID_REQUEST")
	c.Broker(4).Stop()
	c.await("broker 4 is fenced", func() string { return c.brokers(via, true) }, "1 in east; 2 in east; 3 in north; 4 in west fenced")
	c.expect("the live brokers", c.brokers(via, false), "1 in east; 2 in east; 3 in north")
	c.expect("four replicas with one broker down", c.create("wide", 4), "ok")
	c.expect("unregistering one that holds replicas", unregister(), "INVALID_REQUEST")

	for _, t := range answerFrom[*kmsg.DescribeTopicPartitionsResponse](c, via, kmsg.NewPtrDescribeTopicPartitionsRequest()).Topics {
		c.DeleteTopic(*t.Topic)
	}
	c.expect("unregistering one that holds none", unregister(), "ok")
	c.expect("the brokers that are left", c.brokers(via, true), "1 in east; 2 in east; 3 in north")
	c.expect("unregistering it again", unregister(), "BROKER_ID_NOT_REGISTERED")
	c.expect("four replicas without it", c.create("wide", 4), "INVALID_REPLICATION_FACTOR")
}
