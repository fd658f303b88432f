package status

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

func FuzzRequest(f *testing.F) {
	f.Add((&Request{Topics: []string{"orders", ""}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		var req Request
		if req.ReadFrom(body) == nil && len(req.Topics) > 0 && !bytes.HasPrefix(body, req.AppendTo(nil)) {
			t.Fatalf("%x is taken for %q", body, req.Topics)
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add([]byte(`{"broker":1,"time":"2026-01-02T03:04:05Z","partitions":[{"topic":"t","compaction":{"end":7}}],"cluster":{"partitions":[{"move":{"to":[2]}}]}}`))
	f.Fuzz(func(t *testing.T, report []byte) {
		var resp, again Response
		if resp.ReadFrom(kbin.AppendBytes([]byte{0, 0}, report)) != nil {
			return
		}
		// It has no encoding if a time's zone is out of range.
		if sent := resp.AppendTo(nil); sent != nil && (again.ReadFrom(sent) != nil || !bytes.Equal(again.AppendTo(nil), sent)) {
			t.Fatalf("%+v comes back as %+v", resp, again)
		}
	})
}
