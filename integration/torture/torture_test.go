//go:build linux

// Package torture runs seeded, overlapping faults against a real cluster under
// load, and checks every answer that it gave. See docs/reliability.md.
package torture

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", harness.Size[uint64](1, 20), "how many seeds to run")
	soak      = flag.Duration("soak", 20*time.Minute, "how long the long run lasts")
)

func TestMain(m *testing.M) {
	harness.EnterOwnMounts()
	harness.Main(m)
}

// A plan is all that a run is made from. The seed fixes the cluster, the faults
// and their victims, but not how the processes interleave.
type plan struct {
	seed uint64
	// The faults go on until all of these are reached.
	lasts           time.Duration
	acks, coldReads int64
	// spared is a broker whose process no fault ends, or 0.
	spared int32
}

func TestFaultsBreakNoPromise(t *testing.T) {
	t.Parallel()
	var total tally
	var survived int64
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			records := harness.Size[int64](1_000, 100_000)
			r := start(t, plan{seed: seed, lasts: harness.Size(30*time.Second, 40*time.Second), acks: records, coldReads: records})
			r.storm()
			r.finish()
			total.merge(&r.tally)
			survived++
		})
	}
	t.Logf("in all: %s", &total)
	for _, k := range kinds() {
		if n := total.of(k.name); n < survived/2 {
			t.Errorf("%q occurred %d times in %d seeds", k.name, n, survived)
		}
	}
}

func TestMemoryAndOpenFilesStayFlatThroughALongRun(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	r := start(t, plan{seed: *firstSeed, lasts: *soak, spared: 1})
	expectFlat := watchVitals(t, r.Broker(r.spared).Process())
	r.storm()
	expectFlat()
	r.finish()
}

// What a tally counts besides faults.
const (
	acks      = "acknowledged records"
	coldReads = "records read cold"
)

// A tally counts things by name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int64
}

func (t *tally) add(name string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	t.counts[name] += n
}

func (t *tally) of(name string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

func (t *tally) merge(finished *tally) {
	for name, n := range finished.counts {
		t.add(name, n)
	}
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		counts = append(counts, fmt.Sprint(name, ": ", t.counts[name]))
	}
	return strings.Join(counts, ", ")
}
