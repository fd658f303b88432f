package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

type (
	clusterView struct {
		Health   string
		Problems []string
		ServedBy int32   `json:"served_by"`
		Silent   []int32 `json:"silent_brokers"`
		Brokers  []struct {
			State   string
			Leaders int
			Disks   []struct {
				Total int64 `json:"total_bytes"`
			}
		}
	}
	extent    struct{ Start, End int64 }
	topicView struct {
		Retention struct {
			Total int64 `json:"retention_ms"`
			Local int64 `json:"local_retention_bytes"`
		}
		Partitions list[struct {
			Partition, Leader int32
			InSync            []int32 `json:"in_sync"`
			Log               *struct{ Local, Remote extent }
			Positions         []struct {
				Key            string
				Committed, Lag int64
			}
		}]
	}
	groupsView struct {
		Gaps   []string `json:"group_gaps"`
		Groups list[groupView]
	}
	groupView struct {
		Key, Group, Protocol, State string
		Lag                         int64
		MemberCount                 int `json:"member_count"`
		Partitions                  list[struct {
			Member    string
			ReadsFrom string `json:"reads_from"`
		}]
	}
)

func TestEveryBrokerShowsTheWholeCluster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Cuttable: true, Settings: quickGroups().With(harness.Settings{"log.retention.hours": "48"})})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}, harness.SegmentPerBatch(), harness.EvictAtOnce())
	ledger.Produce(t, c.Client(), harness.Load{Batches: 4, Records: 1, Size: 100})
	commit(t, c.Admin(), "audit", "orders", 1, 3, 4)
	join(&c.Endpoint, "billing", "orders")
	join(&c.Endpoint, "search", "orders", kgo.ServerSideBalancer())

	for _, b := range c.Brokers {
		cluster := awaitAPI(t, b, "/cluster", func(v clusterView) bool { return v.Health == "healthy" && v.ServedBy == b.ID && len(v.Brokers) == 3 })
		for _, shown := range cluster.Brokers {
			if shown.State != "up" || shown.Leaders == 0 || len(shown.Disks) != 1 || shown.Disks[0].Total == 0 {
				t.Errorf("broker %d shows %+v", b.ID, shown)
			}
		}
		awaitAPI(t, b, "/topics/orders?group=audit", func(v topicView) bool {
			var rows []string
			for _, p := range v.Partitions.Items {
				rows = append(rows, fmt.Sprint(p.Leader, len(p.InSync), p.Log, p.Positions))
			}
			return v.Retention.Total == 48*3600_000 && v.Retention.Local == 0 && slices.Equal(rows, []string{
				"1 3 &{{3 4} {0 3}} [{audit 1 3}]", "2 3 &{{3 4} {0 3}} [{audit 3 1}]", "3 3 &{{3 4} {0 3}} [{audit 4 0}]",
			})
		})
		awaitAPI(t, b, "/groups", func(v groupsView) bool {
			var rows []string
			for _, g := range v.Groups.Items {
				rows = append(rows, fmt.Sprintln(g.Group, g.Protocol, g.State, g.MemberCount, g.Lag))
			}
			return len(v.Gaps) == 0 && strings.Join(rows, "") == "audit classic Empty 0 4\nbilling classic Stable 1 0\nsearch consumer Stable 1 0\n"
		})
	}
	first := c.Broker(1)
	awaitAPI(t, first, "/groups/audit", func(v groupView) bool { return fmt.Sprint(v.Partitions.Items) == "[{ bucket} { local} { local}]" })
	for _, group := range []string{"billing", "search"} {
		awaitAPI(t, first, "/groups/"+group, func(v groupView) bool { return v.Partitions.Total == 3 && v.Partitions.Items[2].Member != "" })
	}
	harness.ExpectMatches(t, c.CLI("", "cluster", "status", "--json").Stdout, `"health": "healthy"|"state": "up"`, 4)
	harness.ExpectMatches(t, c.CLI("", "cluster", "status", "--json", "--safe-to-stop=1").Stderr, "takes no --json", 1)

	// A broker that keeps its session and never answers.
	c.CutFromPeers(c.Broker(3))
	defer c.Heal() // before the members leave their groups, which waits for its replicas
	cluster := awaitAPI(t, first, "/cluster", func(v clusterView) bool { return slices.Equal(v.Silent, []int32{3}) })
	if cluster.Brokers[2].State != "silent" || !slices.Contains(cluster.Problems, "broker 3 holds a session, but does not answer: no answer in 2s") {
		t.Errorf("the console shows %+v", cluster)
	}
	awaitAPI(t, first, "/topics/orders", func(v topicView) bool { return v.Partitions.Items[1].Log != nil && v.Partitions.Items[2].Log == nil })
	awaitAPI(t, first, "/groups", func(v groupsView) bool { return len(v.Gaps) == 1 && strings.Contains(v.Gaps[0], "broker 3") })
	harness.Eventually(t, "the topic's page says who is missing", func() error {
		if _, page := first.Get("/topics/orders"); !strings.Contains(page, "No answer from broker 3") || !strings.Contains(page, "No leader answered") {
			return errors.New(page)
		}
		return nil
	})
}
