//go:build linux

package torture

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

// What a tally counts of the brokers' own work in the bucket.
const (
	merges        = "merges"
	coldCompacted = "bytes written by compaction in the bucket"
)

var counters = map[string]string{"firn_merges_total": merges, "firn_compaction_remote_written_bytes_total": coldCompacted}

// hasInterval leaves some seeds with the default, in which only closed segments are uploaded.
func (p plan) hasInterval() bool { return p.seed%5 != 0 }

// watchRewrites adds the brokers' counters to the tally as they rise, since they end with
// each process. It misses what a broker did in its last moments.
func (r *run) watchRewrites() {
	var watchers sync.WaitGroup
	r.t.Cleanup(watchers.Wait)
	for _, n := range r.nodes {
		watchers.Go(func() {
			last := map[string]int64{}
			for tick := time.Tick(time.Second); ; {
				select {
				case <-r.t.Context().Done():
					return
				case <-tick:
				}
				for name, now := range n.counters(r.t.Context()) {
					if now < last[name] {
						last[name] = 0
					}
					r.tally.add(name, now-last[name])
					last[name] = now
				}
			}
		})
	}
}

// counters returns none of a broker that is down or frozen.
func (n *node) counters(ctx context.Context) map[string]int64 {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTPAddr+"/metrics", nil)
	if err != nil {
		return nil
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	found := map[string]int64{}
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		metric, text, _ := strings.Cut(lines.Text(), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil && counters[metric] != "" && lines.Err() == nil {
			found[counters[metric]] = int64(value)
		}
	}
	return found
}

// expectRewrites requires that the run has tried what it is meant to.
func (r *run) expectRewrites() {
	harness.Eventually(r.t, "objects are compacted and, with an upload interval, merged", func() error {
		if r.tally.of(coldCompacted) == 0 || (r.tally.of(merges) > 0) != r.hasInterval() {
			return fmt.Errorf("the run has %s", &r.tally)
		}
		return nil
	})
}
