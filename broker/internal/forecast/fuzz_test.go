package forecast

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/config"
)

func FuzzRequest(f *testing.F) {
	f.Add((&Request{Topic: "orders", Changes: []config.Change{Change("retention.ms", new("5")), Change("", nil)}}).AppendTo(nil))
	f.Add((&Request{Changes: slices.Repeat([]config.Change{{}}, maxChanges+1)}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		var req, again Request
		if req.ReadFrom(body) != nil {
			return
		}
		if err := again.ReadFrom(req.AppendTo(nil)); err != nil || !reflect.DeepEqual(req, again) || len(req.Changes) > maxChanges {
			t.Fatalf("%+v comes back as %+v, with %v", req, again, err)
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add([]byte(`{"broker":{"id":1},"settings":[{"name":"a","was":"b"}],"replicas":[{"partition":-1},{"partition":2},` +
		`{"partition":1,"leader":true,"steps":[{"action":"delete","due":true,"end":5,"at":"2026-01-02T03:04:05Z"}]}]}`))
	f.Fuzz(func(t *testing.T, report []byte) {
		var resp, again Response
		if resp.ReadFrom(kbin.AppendBytes([]byte{0, 0, 0xff, 0xff}, report)) != nil {
			return
		}
		// It has no encoding if a time's zone is out of range.
		if sent := resp.AppendTo(nil); sent != nil && (again.ReadFrom(sent) != nil || !bytes.Equal(again.AppendTo(nil), sent)) {
			t.Fatalf("%+v comes back as %+v", resp, again)
		}
		if got := Merge("orders", 2, []Report{resp.Report}); len(got.Partitions) != 2 {
			t.Fatalf("two partitions are merged as %+v", got)
		}
	})
}
