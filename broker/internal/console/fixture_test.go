package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/status"
)

// troubled is a cluster with one of everything that a page can show. Whatever a
// user or the store can word is text.
func troubled(text string) *findings {
	now := time.Unix(1_700_000_000, 0).UTC()
	fault := status.Fault{Message: text, Time: now.Add(-time.Second)}
	report := status.Report{
		Broker: 1, Time: now, Bucket: status.Bucket{URL: text, Error: text}, Disks: []status.Disk{{Path: text, TotalBytes: 10, Full: true}},
		Partitions: []status.Partition{{
			Topic: "orders", Leader: true, Tiered: true, LogStart: 10, HighWatermark: 90,
			Local: status.Extent{Start: 40, End: 100, Bytes: 600}, Remote: status.Extent{Start: 10, End: 60, Bytes: 500},
			Pending:   status.Backlog{Segments: 2, Bytes: 300, Since: now.Add(-time.Minute)},
			Exposure:  &status.Exposure{Bytes: 350, Since: now.Add(-2 * time.Minute)},
			LastError: status.Fault{Message: "read: " + text, Time: now}, Compaction: &status.Compaction{},
			Wait: status.Wait{Cause: "denied", Fault: fault}, Unreadable: []status.Unreadable{{Cause: "missing", Message: text}},
		}},
		Activity: status.Activity{
			Total: status.Traffic{CacheHits: 1}, Requests: []status.Requests{{Op: text, Result: text, Count: 1}}, LastFault: fault,
			Samples: []status.Sample{{Traffic: status.Traffic{CacheHits: 3, CacheMisses: 1}}},
		},
	}
	orders := func(index int32) status.PartitionID { return status.PartitionID{Topic: "orders", Index: index} }
	group := &foundGroup{
		ListGroupsResponseGroup: kmsg.ListGroupsResponseGroup{Group: text, ProtocolType: text, GroupState: "Stable", GroupType: "classic"},
		assignor:                text,
		members:                 []member{{ID: text, Instance: &text, Client: text, Host: text}},
		owners:                  map[status.PartitionID]string{orders(0): text, orders(1): text, orders(-1): text, {Topic: text + " "}: text},
		committed:               map[status.PartitionID]int64{orders(0): 20},
	}
	return &findings{
		self: 1, addresses: map[int32]string{1: text},
		survey: status.Survey{
			Cluster: status.Cluster{
				ID: text, Controller: 1, Brokers: []status.Broker{{ID: 1, Rack: text, Live: true}, {ID: 2, Live: true}, {ID: 3}},
				Partitions: []status.Placement{
					{Topic: "orders", Leader: 1, Replicas: []int32{1, 2, 3}, InSync: []int32{1}, MinISR: 2, Move: &status.Move{From: []int32{1, 3}, To: []int32{1, 2}}},
					{Topic: "orders", Index: 1, Leader: -1, Replicas: []int32{3}},
					{Topic: "too-new", Leader: 2, Replicas: []int32{2}, InSync: []int32{2}},
				},
			},
			Reports: []status.Report{report}, Silent: map[int32]error{2: errors.New(text)},
		},
		coordinators: []coordinator{{id: 1, groups: []*foundGroup{group}}, {id: 2, err: errors.New(text)}},
		retention:    map[string]*retention{"orders": {Uploading: true, TotalMs: -1, LocalMs: 60_000, Overrides: map[string]string{"segment.ms": text}}},
	}
}

func consoleOf(f *findings) *Console {
	return showing(func() *snapshot { return f.snapshot(f.survey.Reports[0].Time) })
}

func get(c *Console, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}
