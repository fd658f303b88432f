// The files named sim_* simulate one partition on three to five brokers, from a seed.
//
// The decisions are the product's: Partition and isr.Tracker, controller.Planner,
// cluster.Writer, meta's changes and mirror, and retention.Scheduler. The network,
// etcd, the bucket and tier.Log are models. One goroutine runs at a time, and the
// clock is synctest's.
package replica_test

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	replay    = flag.Int("seed", -1, "simulate this seed alone, and print its trace")
	seedCount = flag.Int("seeds", 0, "simulate this many seeds (default 10000, or 50000 at full size)")
)

func seeds() int {
	switch {
	case *seedCount > 0:
		return *seedCount
	case os.Getenv("FIRN_TEST_FULL") == "1":
		return 50_000
	}
	return 10_000
}

func TestSimulation(t *testing.T) {
	if *replay >= 0 {
		narrate(t, *replay)
		return
	}
	var (
		mu         sync.Mutex
		next       int
		failed     []int
		reached    = map[milestone]int{} // by this many seeds
		simulating sync.WaitGroup
	)
	// take notes how a seed went, if there was one, and returns the next.
	take := func(last *world) (seed int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if last != nil {
			for m := range last.reached {
				reached[m]++
			}
			if last.failure != "" {
				failed = append(failed, last.seed)
			}
		}
		next++
		return next - 1, next <= seeds() && len(failed) == 0
	}
	for range runtime.GOMAXPROCS(0) {
		simulating.Go(func() {
			onStage(t, func(s *stage) {
				for seed, ok := take(nil); ok; {
					seed, ok = take(s.play(seed, nil))
				}
			})
		})
	}
	simulating.Wait()

	if len(failed) > 0 {
		narrate(t, slices.Min(failed))
		t.Fatalf("seed %d fails; replay it with\n\tgo test ./broker/internal/replica -run='TestSimulation$' -v -seed=%[1]d", slices.Min(failed))
	}
	for _, m := range milestones {
		if t.Logf("%6d seeds: %s", reached[m], m); reached[m] < seeds()/1000 {
			t.Errorf("fewer than one seed in a thousand gets as far as this: %s", m)
		}
	}
}

// narrate plays a seed, and prints all that happens.
func narrate(t *testing.T, seed int) {
	var trace strings.Builder
	var failure string
	onStage(t, func(s *stage) { failure = s.play(seed, &trace).failure })
	fmt.Fprint(t.Output(), trace.String())
	if failure != "" {
		t.Errorf("seed %d: %s", seed, failure)
	}
}

// The second time round the seeds come in another order, and so at other times.
func TestASimulatedSeedAlwaysLeavesTheSameTrace(t *testing.T) {
	traces := make([]string, 50)
	onStage(t, func(s *stage) {
		for seed := range traces {
			var trace strings.Builder
			s.play(seed, &trace)
			traces[seed] = trace.String()
		}
	})
	onStage(t, func(s *stage) {
		for seed, first := range slices.Backward(traces) {
			var second strings.Builder
			if s.play(seed, &second); second.String() != first {
				t.Errorf("seed %d left\n%s\nand then\n%s", seed, first, &second)
				return
			}
		}
	})
	if slices.Sort(traces); len(slices.Compact(slices.Clone(traces))) < len(traces) {
		t.Error("two seeds leave the same trace")
	}
}

func onStage(t *testing.T, do func(*stage)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := newStage()
		if err != nil {
			t.Fatal(err)
		}
		defer s.close()
		do(s)
	})
}
