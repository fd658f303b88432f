package web

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/tier"
)

func TestEachWaitForAnUploadHasOneReason(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	waiting := func(d time.Duration) status.Backlog { return status.Backlog{Segments: 1, Since: now.Add(-d)} }
	partitions := []status.Partition{
		{Pending: waiting(time.Minute)}, {Pending: waiting(time.Second)}, {},
		{Pending: waiting(time.Hour), Blocker: &status.Transaction{}},
	}
	for _, c := range []struct {
		faults     tier.Faults
		etcd, want string
	}{
		{tier.Faults{}, "", "backlog"},
		{tier.Faults{Limited: true}, "", "rate_limit"},
		{tier.Faults{Limited: true, Upload: "error"}, "", "error"},
		{tier.Faults{Limited: true}, "down", "etcd"},
		{tier.Faults{Upload: "error"}, "down", "etcd"},
		{tier.Faults{Upload: "denied"}, "down", "denied"},
	} {
		got := uploadWaits(status.Report{Time: now, Partitions: partitions, Cluster: status.Cluster{EtcdError: c.etcd}}, c.faults)
		want := map[string]time.Duration{c.want: time.Minute, "open_transaction": time.Hour}
		if !maps.Equal(got, want) || !slices.Contains(uploadReasons, c.want) {
			t.Errorf("with %+v and etcd %q: got %v, want %v", c.faults, c.etcd, got, want)
		}
	}
}
