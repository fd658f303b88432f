package status

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"
)

func TestRequestSurvivesTheWireOnlyWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := Request{Topics: rapid.SliceOf(rapid.String()).Draw(t, "topics")}
		body := sent.AppendTo(nil)
		var got Request
		if err := got.ReadFrom(body); err != nil || !slices.Equal(got.Topics, sent.Topics) {
			t.Errorf("got %q, %v", got.Topics, err)
		}
		if cut := rapid.IntRange(0, len(body)-1).Draw(t, "cut"); got.ReadFrom(body[:cut]) == nil {
			t.Errorf("%d of %d bytes made a request", cut, len(body))
		}
	})
}

// The bytes are spelled out because a command line must read the reports of
// brokers that are older or newer than itself.
func TestResponseFormatIsStable(t *testing.T) {
	const report = `{"broker":1,"time":"2026-01-02T03:04:05Z","a_later_field":true,
		"bucket":{"url":"s3://b","error":"denied"},
		"disks":[{"path":"/d","total_bytes":9,"free_bytes":1,"full":true}],
		"partitions":[{"topic":"t","index":2,"leader":true,"tiered":true,"log_start":1,"high_watermark":8,
			"local":{"start":4,"end":9,"segments":2,"bytes":50},"remote":{"start":1,"end":4,"segments":1,"bytes":30},
			"pending":{"segments":1,"bytes":20,"since":"2026-01-02T03:04:05Z"},
			"last_error":{"message":"oops","time":"2026-01-02T03:04:05Z"},
			"compaction":{"end":7,"dirty_bytes":8,"in_bucket":true,"tiered":true,"outdated_brokers":true,"lingering":true},"epoch":6,"followers":[{"id":2,"end":7}],
			"stable":5,"blocker":{"producer_id":3,"first_offset":5},
			"wait":{"cause":"denied","fault":{"message":"up","time":"2026-01-02T03:04:05Z"}},"unreadable":[{"cause":"missing","message":"down"}],
			"damage":[{"key":"k","from_offset":2,"to_offset":3,"message":"bad","unmended":"no copy","holds_eviction":true}],
			"exposure":{"bytes":21,"since":"2026-01-02T03:04:05Z","overdue":true}}],
		"activity":{"total":{"uploaded_bytes":1,"downloaded_bytes":2,"cache_hits":3,"cache_misses":4,"store_requests":5,"store_failures":6},
			"cache_bytes":7,"requests":[{"op":"put","result":"ok","count":8}],"last_fault":{"message":"slow","time":"2026-01-02T03:04:05Z"},
			"samples":[{"cache_hits":1,"pending_bytes":2,"upload_lag_seconds":3}]},
		"cluster":{"id":"c","revision":40,"etcd_error":"full","controller":2,"throttle":100,
			"brokers":[{"id":2,"rack":"r","live":true,"stopping":true,"throttle":50}],
			"partitions":[{"topic":"t","index":2,"leader":1,"replicas":[2,1],"in_sync":[1],"min_isr":1,"candidates":[3],
				"move":{"from":[1],"to":[2]},"former_factor":3}],"kept":{"awaited":[3],"adopted":["t"]}}}`
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	want := Response{ErrorCode: 31, Report: Report{
		Broker: 1, Time: at, Bucket: Bucket{"s3://b", "denied"}, Disks: []Disk{{"/d", 9, 1, true}},
		Partitions: []Partition{{"t", 2, true, true, 1, 8, Extent{4, 9, 2, 50}, Extent{1, 4, 1, 30}, Backlog{1, 20, at}, Fault{"oops", at}, &Compaction{7, 8, true, true, true, true}, 6, []Follower{{2, 7}}, 5, &Transaction{3, 5}, Wait{"denied", Fault{"up", at}}, []Unreadable{{"missing", "down"}}, []Damage{{"k", 2, 3, "bad", "no copy", true}}, &Exposure{21, at, true}}},
		Activity:   Activity{Traffic{1, 2, 3, 4, 5, 6}, 7, []Requests{{"put", "ok", 8}}, Fault{"slow", at}, []Sample{{Traffic{CacheHits: 1}, 2, 3}}},
		Cluster: Cluster{"c", 40, "full", 2, 100, []Broker{{2, "r", true, true, 50}},
			[]Placement{{"t", 2, 1, []int32{2, 1}, []int32{1}, 1, []int32{3}, &Move{[]int32{1}, []int32{2}}, 3}}, Kept{[]int32{3}, []string{"t"}}},
	}}

	for _, body := range [][]byte{kbin.AppendBytes([]byte{0, 31}, []byte(report)), want.AppendTo(nil)} {
		var got Response
		if err := got.ReadFrom(body); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v\nwant %+v", got, err, want)
		}
	}
}
