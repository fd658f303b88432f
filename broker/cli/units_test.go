package cli

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/config/units"
)

func TestPrintedAmountsReadBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Multiples of round numbers reach the larger units and their decimals.
		step := rapid.SampledFrom([]int64{1, 10, 1 << 8, 1 << 28, 1e7, units.Minute}).Draw(t, "step")
		n := step * rapid.Int64Range(0, math.MaxInt64/step).Draw(t, "steps")
		if got, err := units.Durations.Parse(formatDuration(n)); got != n || err != nil {
			t.Errorf("%d ms is printed as %q, which reads as %d, %v", n, formatDuration(n), got, err)
		}
		if got, err := units.Sizes.Parse(formatSize(n)); got != n || err != nil {
			t.Errorf("%d bytes are printed as %q, which reads as %d, %v", n, formatSize(n), got, err)
		}
	})
}

func TestSizesComeBackAsTheyWereTyped(t *testing.T) {
	for _, text := range []string{"128 MiB", "1.5 GB", "1.5 GiB", "100 MB", "10 GiB", "1 TB", "500 GB", "250 MiB", "1 byte", "1048588 bytes"} {
		n, err := units.Sizes.Parse(text)
		if got := formatSize(n); got != text || err != nil {
			t.Errorf("%q comes back as %q, %v", text, got, err)
		}
	}
}
