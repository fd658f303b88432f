package cli

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAmountsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		measure   measure
		want      int64
		spellings []string
	}{
		{durations, 30 * day, []string{"30d", "30D", " 30 d ", "30 days", "30\u00a0Days", "720h", "4w2d"}},
		{durations, 90 * minute, []string{"1h30m", "1H30M", "1h 30m", "1.5h", "90min", "1 hour, 30 minutes", "1 hour and 30 mins"}},
		{durations, 14 * day, []string{"2w", "2 weeks"}},
		{durations, 365 * day, []string{"1y", "1 year"}},
		{durations, 500, []string{"500ms", "500 MS", ".5s", "0.5 sec"}},
		{durations, 1, []string{"0.1ms"}},
		{durations, 0, []string{"0", "0s"}},
		{durations, unlimited, []string{"forever", " Forever", "unlimited"}},
		{sizes, 128 << 20, []string{"128MiB", "128 mib", "128Mi", "128M", "128m", "0.125GiB", "134217728B", "134217728 bytes"}},
		{sizes, 1_500_000_000, []string{"1.5 GB", "1.5gb", "1500MB"}},
		{sizes, math.MaxInt64, []string{"9223372036854775807B"}},
		{sizes, 0, []string{"0", "0B"}},
		{sizes, unlimited, []string{"forever", "UNLIMITED"}},
	} {
		for _, text := range c.spellings {
			if got, err := c.measure.parse(text); got != c.want || err != nil {
				t.Errorf("%s %q = %d, %v; want %d", c.measure.noun, text, got, err, c.want)
			}
		}
	}
}

func TestUnclearAmountsSayWhatToWrite(t *testing.T) {
	for _, c := range []struct {
		measure      measure
		text, advice string
	}{
		{durations, "30", "needs a unit, as in 30d"},
		{durations, "1h30", "30 needs a unit"},
		{durations, "6M", "minutes or months"},
		{durations, "6 months", "write days"},
		{durations, "1,5h", "write 1.5 or 1500"},
		{durations, "-1", "write forever"},
		{durations, "1GiB", `unknown unit "GiB"`},
		{durations, "999999999999y", "too large"},
		{durations, "1:30", "needs a unit"},
		{durations, "", "write one like 30d"},
		{durations, "never", "write one like 30d"},
		{sizes, "128", "needs a unit, as in 128MiB"},
		{sizes, "1,500MB", "write 1.5 or 1500"},
		{sizes, "1 500 MB", "needs a unit"},
		{sizes, "1GB500MB", "write one like 128MiB"},
		{sizes, "1e9", "unknown unit"},
		{sizes, "30d", "unknown unit"},
		{sizes, "8192PiB", "too large"},
	} {
		if got, err := c.measure.parse(c.text); err == nil || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%s %q = %d, %v; want advice with %q", c.measure.noun, c.text, got, err, c.advice)
		}
	}
}

func TestPrintedAmountsReadBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Multiples of round numbers reach the larger units and their decimals.
		step := rapid.SampledFrom([]int64{1, 10, 1 << 8, 1 << 28, 1e7, minute}).Draw(t, "step")
		n := step * rapid.Int64Range(0, math.MaxInt64/step).Draw(t, "steps")
		if got, err := durations.parse(formatDuration(n)); got != n || err != nil {
			t.Errorf("%d ms is printed as %q, which reads as %d, %v", n, formatDuration(n), got, err)
		}
		if got, err := sizes.parse(formatSize(n)); got != n || err != nil {
			t.Errorf("%d bytes are printed as %q, which reads as %d, %v", n, formatSize(n), got, err)
		}
	})
}

func TestSizesComeBackAsTheyWereTyped(t *testing.T) {
	for _, text := range []string{"128 MiB", "1.5 GB", "1.5 GiB", "100 MB", "10 GiB", "1 TB", "500 GB", "250 MiB", "1 byte", "1048588 bytes"} {
		n, err := sizes.parse(text)
		if got := formatSize(n); got != text || err != nil {
			t.Errorf("%q comes back as %q, %v", text, got, err)
		}
	}
}
