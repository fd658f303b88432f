package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/firn/firn/broker/internal/status"
)

func TestOnlyTheOldestBlockersGetASeries(t *testing.T) {
	const blocked = 3 * maxBlockers
	report := status.Report{Time: time.Unix(1_700_000_000, 0)}
	for i := range blocked {
		report.Partitions = append(report.Partitions, status.Partition{
			Topic: "orders", Index: int32(i), Blocker: &status.Transaction{ProducerID: 7},
			Pending: status.Backlog{Segments: 1, Since: report.Time.Add(-time.Duration(i) * time.Second)},
		})
	}
	out := make(chan prometheus.Metric, blocked+1)
	scrape(out).blockers(report)
	if len(out) != 1+maxBlockers {
		t.Fatalf("%d series, want the count and %d more", len(out), maxBlockers)
	}
	<-out
	for i := range maxBlockers {
		if got, want := (<-out).Desc().String(), fmt.Sprintf(`partition="%d"`, blocked-1-i); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
