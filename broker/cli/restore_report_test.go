package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/restore"
)

func TestARestoresReportStaysShortBelowItsTable(t *testing.T) {
	const partitions = 1000
	orders := restore.Topic{Name: "orders"}
	for i := range int32(partitions) {
		orders.Partitions = append(orders.Partitions, restore.Partition{
			Index: i, End: 9, Time: new(time.Unix(int64(i), 0).UTC()), Cut: []restore.Transaction{{ProducerID: 7, First: 8, Committed: i > 0}},
		})
	}
	r := &restore.Report{ClusterID: "c", Generation: 1, Brokers: []int32{1, 2, 3}, Topics: []restore.Topic{orders}}
	r.Offsets.Groups = []restore.Group{{ID: "bil\x1bling", Clamped: []restore.Clamp{{Topic: "orders", Partition: 4, From: 12, To: 9}}}}
	var out strings.Builder
	if err := writeRestore(&out, r, &config.Broker{Etcd: config.Etcd{Endpoints: []string{"http://127.0.0.1:2379"}}}); err != nil {
		t.Fatal(err)
	}
	rows, rest, _ := strings.Cut(out.String(), "\n\n")
	if strings.Count(rows, "\n") != partitions || strings.Count(rest, "\n") > 24 {
		t.Errorf("%d rows, and then:\n%s", strings.Count(rows, "\n"), rest)
	}
	for _, want := range []string{
		"orders-0: producer 7 from offset 8, aborted\n  orders-1: producer 7 from offset 8, committed",
		"and 990 more; --json", `bil\x1bling in orders-4: from 12 to 9`, "from 1970-01-01T00:00:00Z to 1970-01-01T00:16:39Z", "with 3 every partition",
	} {
		if !strings.Contains(rest, want) {
			t.Errorf("%q is not in:\n%s", want, rest)
		}
	}
}
