package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/broker/internal/status"
)

// surveyOf returns a cluster of brokers 1 to 4, with these down, and a topic of these partitions.
func surveyOf(down []int32, partitions ...status.Placement) *survey {
	s := &survey{status.Survey{Cluster: status.Cluster{ID: "abc", Controller: 1}, Silent: map[int32]error{}}}
	for id := int32(1); id <= 4; id++ {
		live := !slices.Contains(down, id)
		s.Brokers = append(s.Brokers, status.Broker{ID: id, Live: live})
		if live {
			s.Reports = append(s.Reports, status.Report{Broker: id, Bucket: status.Bucket{URL: "s3://logs"}})
		}
	}
	for i, p := range partitions {
		p.Topic, p.Index = "t", int32(i)
		s.Partitions = append(s.Partitions, p)
	}
	return s
}

// on returns a partition with a minimum ISR of 2. Brokers are written as digits,
// and the first in sync leads.
func on(replicas, inSync string) status.Placement {
	p := status.Placement{Leader: -1, Replicas: digits(replicas), InSync: digits(inSync), MinISR: min(2, len(replicas))}
	if inSync != "" {
		p.Leader = p.InSync[0]
	}
	return p
}

func awaiting(replicas, candidates string) status.Placement {
	p := on(replicas, "")
	p.Candidates = digits(candidates)
	return p
}

func movingTo(from, to string) status.Placement {
	p := on(from, from)
	p.Move = &status.Move{From: p.Replicas, To: digits(to)}
	p.Replicas = append(digits(to), status.Without(p.Move.From, p.Move.To)...)
	return p
}

func digits(text string) (ids []int32) {
	for _, digit := range text {
		ids = append(ids, digit-'0')
	}
	return ids
}

func TestStatusOfATroubledCluster(t *testing.T) {
	s := surveyOf([]int32{3}, on("123", "12"), on("31", "1"), awaiting("3", "3"), movingTo("12", "14"), movingTo("12", "13"))
	s.Throttle, s.Brokers[1].Rack = 5<<20, "east\n"
	s.Reports[1].Cluster.EtcdError = "no answer"
	s.Reports[2].Bucket.URL = "s3://other"
	s.Reports[0].Partitions = []status.Partition{{
		Topic: "t", Index: 3, Leader: true, Local: status.Extent{Start: 100, End: 200, Bytes: 100 << 20}, Remote: status.Extent{End: 150},
	}}
	s.Reports[2].Partitions = []status.Partition{{Topic: "t", Index: 3, Local: status.Extent{Start: 150, End: 160}}}
	var out strings.Builder
	if err := s.writeStatus(&out, map[int32]string{1: "a:9092", 2: "b:9092", 3: "c:9092"}); err != nil {
		t.Fatal(err)
	}
	const want = `Cluster: abc
Controller: broker 1
Bucket: s3://logs (brokers 1 and 2)
Bucket: s3://other (broker 4)
Health: unavailable in part. Some partitions can be neither read nor written.
PROBLEM: broker 2 cannot use etcd: no answer
PROBLEM: broker 3 is down, and holds 4 replicas; start it, on an empty disk if need be, or move them to others with 'firn cluster drain 3'
PROBLEM: the brokers name different buckets; give all the same remote.storage.url
PROBLEM: no leader, so no reads or writes, in 1 partition (t-2); waiting for broker 3, which had the latest records
PROBLEM: writes with acks=all are refused in 1 partition (t-1), with fewer replicas in sync than min.insync.replicas; out of sync: broker 3
PROBLEM: reads and writes go on, but with fewer copies than asked for, in 1 partition (t-0); out of sync: broker 3
PROBLEM: the reassignment of 1 partition (t-4) waits for broker 3; start what is down, or drain it
Being reassigned: 2 partitions (t-3 and t-4)
Throttle: 5 MiB a second for each broker
Note: there is only one copy of 1 partition (t-2); 'firn cluster rebalance --replication-factor' adds more

BROKER  STATE  ADDRESS  RACK    LEADERS  REPLICAS  OUT OF SYNC  LOCAL SIZE
1       up     a:9092   -       4        4         0            100 MiB
2       up     b:9092   east\n  0        3         0            0 B
3       down   c:9092   -       0        4         4            ?
4       up     ?        -       0        1         1            0 B

TOPIC  PARTITION  FROM  TO   TO COPY
t      3          1,2   1,4  40 MiB
t      4          1,2   1,3  ?
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestWhetherBrokerOneIsSafeToStop(t *testing.T) {
	healthy := on("123", "123")
	with := func(s *survey, change func(*survey)) *survey {
		change(s)
		return s
	}
	for name, c := range map[string]struct {
		survey *survey
		want   string // in the refusal; "" if it is safe
	}{
		"all in sync":            {surveyOf(nil, healthy, on("231", "231")), ""},
		"it is down":             {surveyOf([]int32{1}, awaiting("1", "1")), ""},
		"it is out of sync":      {surveyOf(nil, on("123", "2")), ""},
		"the harm is elsewhere":  {surveyOf([]int32{3}, awaiting("3", "3"), on("124", "124")), ""},
		"only it lacks etcd":     {with(surveyOf(nil, healthy), func(s *survey) { s.Reports[0].Cluster.EtcdError = "away" }), ""},
		"the only copy":          {surveyOf(nil, healthy, on("1", "1")), "1 partition (t-1) would go offline: there is no other copy"},
		"the last in sync":       {surveyOf(nil, on("123", "1")), "(t-0) would go offline: no other replica is in sync\nWait for brokers 2 and 3"},
		"another is down":        {surveyOf([]int32{3}, on("213", "21")), "(t-0) would fall under min.insync.replicas, and refuse writes with acks=all\nWait for broker 3"},
		"no replica to spare":    {surveyOf(nil, on("12", "12")), "Raise their replication factor"},
		"a newcomer is no spare": {surveyOf(nil, movingTo("12", "123")), "Wait for broker 3"},
		"an election needs it":   {surveyOf([]int32{2}, awaiting("12", "12")), "would stay offline"},
		"another is stopping":    {with(surveyOf(nil, healthy), func(s *survey) { s.Brokers[1].Stopping = true }), "Wait for broker 2"},
		"another has just died":  {with(surveyOf(nil, healthy), func(s *survey) { s.Silent[3] = errors.New("refused") }), "Wait for broker 3"},
		"another lacks etcd":     {with(surveyOf(nil, healthy), func(s *survey) { s.Reports[1].Cluster.EtcdError = "away" }), "Without etcd"},
	} {
		var out strings.Builder
		err := c.survey.safeToStop(&out, 1)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) || (err == nil) == (out.Len() == 0) {
			t.Errorf("%s: printed %q, and failed with %q; want %q", name, &out, err, c.want)
		}
	}
}

func TestPlansTakeAccountOfMovesUnderWayAndOfWhatIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		goal   goal
		survey *survey
		want   string // each move's target, with a + if the cluster has yet to be told
	}{
		"a rerun only waits":              {&drain{digits("3")}, surveyOf(nil, movingTo("123", "124"), movingTo("12", "14")), "1,2,4"},
		"a newcomer is drained":           {&drain{digits("3")}, surveyOf(nil, movingTo("12", "13"), on("4", "4")), "+1,2"},
		"a dead newcomer is replaced":     {&drain{digits("2")}, surveyOf([]int32{3}, movingTo("12", "13")), "+1,4"},
		"a leaderless partition stays":    {&drain{digits("3")}, surveyOf([]int32{3}, awaiting("3", "3"), on("312", "12")), "+1,2,4"},
		"two leave at once":               {&drain{digits("12")}, surveyOf(nil, on("12", "12")), "+3,4"},
		"a rebalance awaits every move":   {&rebalance{}, surveyOf(nil, movingTo("12", "14"), on("23", "23")), "1,4"},
		"a stuck raise goes elsewhere":    {&rebalance{}, surveyOf([]int32{2, 3}, movingTo("1", "12")), "+1,4"},
		"the dead keep their replicas":    {&rebalance{}, surveyOf([]int32{3}, on("31", "1")), ""},
		"no move that could not end":      {&rebalance{}, surveyOf([]int32{3}, on("13", "1"), on("13", "1")), ""},
		"the dead lose a replica first":   {&rebalance{factor: 2}, surveyOf([]int32{1}, on("123", "23")), "+2,3"},
		"another topic is left as it was": {&rebalance{topics: []string{"u"}, factor: 3}, surveyOf(nil, on("1", "1"), movingTo("1", "2")), ""},
	} {
		moves, err := c.survey.movesTo(c.goal)
		var got []string
		for _, m := range moves {
			got = append(got, map[bool]string{true: "+"}[m.fresh()]+brokerList(m.to))
		}
		if strings.Join(got, " ") != c.want || err != nil {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestTheThrottleBindsOnlyReplicasThatCopy(t *testing.T) {
	s := surveyOf(nil, on("12", "12"), on("12", "12"), movingTo("2", "3"), on("34", "34"))
	lists := throttledReplicas(s, []move{{s.Partitions[0], digits("14")}, {s.Partitions[1], digits("21")}})["t"]
	if leaders, followers := *lists[0].value(), *lists[1].value(); leaders != "0:1,0:2,2:2" || followers != "0:4,2:3" {
		t.Errorf("got %q and %q", leaders, followers)
	}
	if got := *slices.Repeat(replicaList{"1000:1"}, 2000).value(); got != allReplicas {
		t.Errorf("a list too long for a setting came to %.20q", got)
	}
}

func TestReplicasInPlainWords(t *testing.T) {
	for _, c := range []struct {
		factors factors
		minISR  int
		want    string
	}{
		{factors{1, 1}, 2, "One copy of each partition"},
		{factors{3, 3}, 2, "3 copies. A write with acks=all needs 2 in sync, so writes go on with 1 broker down."},
		{factors{3, 3}, 1, "with 2 brokers down, but may then have only one copy."},
		{factors{2, 3}, 3, "2-3 copies. A write with acks=all needs 2 in sync, so such writes stop"},
	} {
		if got := explainReplicas(c.factors, c.minISR); !strings.Contains(got, c.want) {
			t.Errorf("%q lacks %q", got, c.want)
		}
	}
}
