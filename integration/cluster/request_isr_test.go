package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// checkLossOfReplicas stops brokers 4 and 3, in that order, and brings them back
// in the same order: the one that missed records first.
func (c askedCluster) checkLossOfReplicas() {
	const strict, ordered, allowed = "strict", "ordered", "allowed"
	via, leader, on := c.at(1), c.at(3), [][]int32{{3, 4}}
	c.NewTopicOn(strict, on)
	for _, topic := range []string{ordered, allowed} {
		c.NewTopicOn(topic, on, harness.Settings{"min.insync.replicas": "1"})
	}
	for _, topic := range []string{strict, ordered, allowed} {
		c.expect("a record on both replicas", c.produce(leader, topic), "0")
	}

	c.Broker(4).Stop()
	c.await("too few are in sync", c.described(leader, strict), "3 leads [3 4], in sync [3], eligible [4], offline [4]")
	c.expect("acks=all", c.produce(leader, strict), "NOT_ENOUGH_REPLICAS")
	c.expect("acks=1", c.produce(c.leaderAckAt(3), strict), "1")
	c.expect("what consumers see of it", c.fetch(leader, strict, -1), "1")
	for _, topic := range []string{ordered, allowed} {
		c.expect("a record on one replica", c.produce(leader, topic), "1")
		c.expect("an unclean election under a leader", c.elect(via, kadm.ElectLiveReplica, topic), "ELECTION_NOT_NEEDED")
	}

	c.Broker(3).Stop()
	c.await("nobody leads", c.described(via, ordered), "-1 leads [3 4], in sync [3], offline [3 4]")
	p := c.metadata(via, ordered).Topics[0].Partitions[0]
	c.expect("its metadata", fmt.Sprint(codeOr(p.ErrorCode, ""), " ", p.Leader, p.OfflineReplicas), "LEADER_NOT_AVAILABLE -1 [3 4]")
	c.expect("a produce, with nobody to hint at", c.produce(via, ordered), "NOT_LEADER_FOR_PARTITION")
	c.expect("a preferred election", c.elect(via, kadm.ElectPreferredReplica, ordered), "PREFERRED_LEADER_NOT_AVAILABLE")
	c.expect("an unclean one", c.elect(via, kadm.ElectLiveReplica, ordered), "ELIGIBLE_LEADERS_NOT_AVAILABLE")

	c.Start(c.Broker(4))
	c.await("the eligible replica leads", c.described(via, strict), "4 leads [3 4], in sync [4], eligible [3], offline [3]")
	for _, topic := range []string{ordered, allowed} {
		c.expect("beside a replica that lacks records", c.described(via, topic)(), "-1 leads [3 4], in sync [3], offline [3]")
	}
	c.expect("an unclean election", c.elect(via, kadm.ElectLiveReplica, ordered), "ok")
	c.AlterTopic(allowed, harness.Settings{"unclean.leader.election.enable": "true"})
	leader = c.at(4)
	for _, topic := range []string{ordered, allowed} {
		c.await("it leads "+topic, c.described(leader, topic), "4 leads [3 4], in sync [4], offline [3]")
		c.expect("the lost record's offset", c.produce(leader, topic), "1")
	}

	c.Start(c.Broker(3))
	for _, topic := range []string{strict, ordered, allowed} {
		c.ExpectEqualReplicas(topic)
	}
	c.expect("acks=all with both back", c.produce(leader, strict), "1")
	c.expect("with rebalancing off", c.described(via, strict)(), "4 leads [3 4], in sync [3 4]")

	// A null list elects wherever that is needed, and says nothing of the rest.
	c.AwaitInSync("far") // which broker 3 led too
	var elected []string
	for _, t := range answerFrom[*kmsg.ElectLeadersResponse](c, via, kmsg.NewPtrElectLeadersRequest()).Topics {
		for _, p := range t.Partitions {
			elected = append(elected, t.Topic+" "+codeOr(p.ErrorCode, ""))
		}
	}
	c.expect("an election everywhere", strings.Join(elected, "; "), "allowed ok; far ok; ordered ok; strict ok")
}

// The links that are cut here lie only before the inter-broker listener, so
// followers that took the clients' listener would never fall behind.
func TestClientFranzGoSeesALaggardLeaveTheISRReturnAndLeadAgain(t *testing.T) {
	c := newAskedCluster(t, harness.ClusterSpec{Brokers: 2, Cuttable: true, Settings: harness.Settings{
		"replica.lag.time.max.ms": "2000", "replica.fetch.wait.max.ms": "200",
		"auto.leader.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1",
	}})
	c.Start()
	const topic = "lagging"
	c.NewTopicOn(topic, [][]int32{{1, 2}})
	leader := c.at(1)
	inSync := c.described(leader, topic)

	// The append must come before the ISR shrinks, which a busy machine may upset.
	harness.Eventually(t, "an append waits for a follower that is cut off", func() error {
		c.Heal()
		c.await("both are in sync", inSync, "1 leads [1 2], in sync [1 2]")
		c.CutFromPeers(c.Broker(2))
		switch got := c.produce(leader, topic); got {
		case kerr.NotEnoughReplicas.Message:
			return errors.New(got)
		default:
			c.expect("the append that waited", got, "NOT_ENOUGH_REPLICAS_AFTER_APPEND")
			return nil
		}
	})
	c.await("the laggard is out", inSync, "1 leads [1 2], in sync [1], eligible [2]")
	c.expect("the next append", c.produce(leader, topic), "NOT_ENOUGH_REPLICAS")
	c.expect("the high watermark", c.fetch(leader, topic, -1), "0")
	c.Reassign(topic, 0, 2, 1)
	c.expect("electing the laggard", c.elect(leader, kadm.ElectPreferredReplica, topic), "PREFERRED_LEADER_NOT_AVAILABLE")

	c.Heal()
	c.await("it returns, and leads as the preferred replica", inSync, "2 leads [2 1], in sync [1 2]")
	leader = c.at(2)
	c.await("the record that waited is committed", func() string { return c.fetch(leader, topic, -1) }, "1")

	c.checkAdminWithoutEtcd(topic)
	c.checkIsolatedBrokerSendsClientsAway(topic)
}

func (c askedCluster) checkAdminWithoutEtcd(topic string) {
	via := c.at(1)
	c.CutFromEtcd(c.Broker(1))
	const millis = 100
	create := &kmsg.CreateTopicsRequest{TimeoutMillis: millis, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "late", NumPartitions: 1, ReplicationFactor: 1}}}
	created := answerFrom[*kmsg.CreateTopicsResponse](c, via, create).Topics[0]
	elected := answerFrom[*kmsg.ElectLeadersResponse](c, via, &kmsg.ElectLeadersRequest{
		TimeoutMillis: millis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
	moved := answerFrom[*kmsg.AlterPartitionAssignmentsResponse](c, via, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: millis})
	listed := answerFrom[*kmsg.ListPartitionReassignmentsResponse](c, via, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: millis})
	for what, got := range map[string]struct {
		code    int16
		message *string
	}{
		"a creation": {created.ErrorCode, created.ErrorMessage}, "an election": {elected.ErrorCode, elected.ErrorMessage},
		"a move": {moved.ErrorCode, moved.ErrorMessage}, "a list of moves": {listed.ErrorCode, listed.ErrorMessage},
	} {
		c.expect(what+" without etcd", codeOr(got.code, ""), "REQUEST_TIMED_OUT")
		if got.message != nil {
			harness.ExpectMatches(c.t, *got.message, `^etcd .*can be sent again$`, 1)
		} else {
			c.t.Errorf("%s fails without a word", what)
		}
	}
	harness.ExpectMatches(c.t, c.described(via, topic)(), `^2 leads \[2 1\]`, 1) // what it last heard

	c.Heal()
	create.TimeoutMillis = int32(harness.Patience.Milliseconds())
	c.expect("the creation sent again", codeOr(answerFrom[*kmsg.CreateTopicsResponse](c, via, create).Topics[0].ErrorCode, ""), "ok")
}

func (c askedCluster) checkIsolatedBrokerSendsClientsAway(topic string) {
	b := c.Broker(1)
	b.Stop()
	b.Settings["broker.session.timeout.ms"] = "2000"
	c.Start(b)
	c.AwaitInSync(topic)
	via := redialing{c, b.ID} // It hangs up on whom it sends away.
	told := func(topic string) func() string {
		return func() string {
			resp := c.metadata(via, topic)
			return fmt.Sprintf("%d brokers, %s", len(resp.Brokers), codeOr(resp.Topics[0].ErrorCode, ""))
		}
	}
	c.CutFromEtcd(b)
	c.await("it says nothing more of the topic", told(topic), "1 brokers, LEADER_NOT_AVAILABLE")
	c.NewTopicOn("unheard", [][]int32{{2}})
	c.expect("nor that a new one is unknown", told("unheard")(), "1 brokers, LEADER_NOT_AVAILABLE")
	c.expect("whom it names as controller", fmt.Sprint(c.metadata(via, topic).ControllerID), "2")
	c.expect("the cluster", c.brokers(via, true), "1 in no rack fenced; 2 in no rack")
	c.expect("an election", c.elect(via, kadm.ElectPreferredReplica, topic), "NOT_CONTROLLER")
	c.expect("a move", c.move(via, topic, true, 2), "NOT_CONTROLLER")

	// A client that knows of no other broker finds its way.
	ledger := harness.NewLedger("unheard", 1)
	ledger.Produce(c.t, b.Client(), harness.Load{Batches: 1, Records: 1, Size: 10})
	b.DeleteTopic(ledger.Topic)

	c.Heal()
	c.await("it is back", told(topic), "2 brokers, ok")
}
