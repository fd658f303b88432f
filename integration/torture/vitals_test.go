//go:build linux

package torture

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

// watchVitals samples a process every second. The function that it returns compares
// the medians of the second and the last quarter of the time since; the first is for
// caches to fill.
func watchVitals(t *testing.T, process *harness.Process) (expectFlat func()) {
	var memory, files []int
	stop := make(chan struct{})
	sampled := harness.InBackground(t, "sample a broker", func(ctx context.Context) error {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-stop:
				return nil
			case <-ctx.Done():
				return nil
			case <-tick:
			}
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", process.PID()))
			if err != nil {
				return err
			}
			statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", process.PID()))
			if err != nil {
				return err
			}
			var size, resident, shared int // in pages
			if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err != nil {
				return err
			}
			memory, files = append(memory, (resident-shared)*os.Getpagesize()>>10), append(files, len(open))
		}
	})
	return func() {
		close(stop)
		sampled()
		expectLevel(t, "KiB of memory", memory)
		expectLevel(t, "open files", files)
	}
}

func expectLevel(t *testing.T, what string, samples []int) {
	var medians []int
	for quarter := range slices.Chunk(samples, (len(samples)+3)/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	t.Logf("%s, by quarter: %v; at most %d", what, medians, slices.Max(samples))
	// The broker's share of the partitions, and so its needs, change with each reassignment.
	if medians[3] > medians[1]*5/4 {
		t.Errorf("%s grew from %d to %d", what, medians[1], medians[3])
	}
}
