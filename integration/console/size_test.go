package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/integration/internal/harness"
)

func TestPagesStaySmallAtTenThousandPartitions(t *testing.T) {
	harness.OnlyFull(t)
	const wide, narrow, groups, most = 9000, 1000, 8, 150 << 10
	b := harness.StartBroker(t, quickGroups())
	for n := range narrow / 10 {
		b.CreateTopic(fmt.Sprint("narrow-", n), 10)
	}
	// On a busy machine so many logs take longer to open than the request waits.
	if _, err := b.Admin().CreateTopic(harness.Context(t), wide, 1, nil, "wide"); !errors.Is(err, kerr.RequestTimedOut) {
		harness.Check(t, err)
	}
	awaitAPI(t, b, "/topics/wide?only=problems", func(v topicView) bool { return v.Partitions.Total == 0 })
	for n := range groups {
		commit(t, b.Admin(), fmt.Sprint("group-", n), "wide", make([]int64, wide)...)
	}
	awaitAPI(t, b, "/groups/group-7", func(v groupView) bool { return v.Partitions.Total == wide })

	for _, path := range []string{"", "/topics", "/topics/wide", "/topics/wide?page=180", "/tiering", "/groups", "/groups/group-0"} {
		for _, path := range []string{cmp.Or(path, "/"), "/api/v1" + cmp.Or(path, "/cluster")} {
			began := time.Now()
			code, body := b.Get(path)
			t.Logf("%s: %d bytes in %s", path, len(body), time.Since(began).Round(time.Millisecond))
			if code != http.StatusOK || len(body) > most {
				t.Errorf("%s answers %d with %d bytes", path, code, len(body))
			}
		}
	}

	var next int32
	for page := 1; next < wide; page++ {
		v := awaitAPI(t, b, fmt.Sprint("/topics/wide?limit=500&page=", page), func(v topicView) bool { return len(v.Partitions.Items) == 500 })
		for _, p := range v.Partitions.Items {
			if p.Partition != next || p.Log == nil {
				t.Fatalf("page %d has %+v in the place of partition %d", page, p, next)
			}
			next++
		}
	}
	awaitPage(t, harness.StartBrowser(t), b, "/topics/wide?page=180", ".partitions tbody th, .pager", `\n8999\nPage 180 of 180 · 9,000 in all`)
}
