package units

import (
	"math"
	"strings"
	"testing"
)

func TestAmountsAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct {
		measure   Measure
		want      int64
		spellings []string
	}{
		{Durations, 30 * Day, []string{"30d", "30D", " 30 d ", "30 days", "30\u00a0Days", "720h", "4w2d"}},
		{Durations, 90 * Minute, []string{"1h30m", "1H30M", "1h 30m", "1.5h", "90min", "1 hour, 30 minutes", "1 hour and 30 mins"}},
		{Durations, 14 * Day, []string{"2w", "2 weeks"}},
		{Durations, 365 * Day, []string{"1y", "1 year"}},
		{Durations, 500, []string{"500ms", "500 MS", ".5s", "0.5 sec"}},
		{Durations, 1, []string{"0.1ms"}},
		{Durations, 0, []string{"0", "0s"}},
		{Durations, Unlimited, []string{"forever", " Forever", "unlimited"}},
		{Sizes, 128 << 20, []string{"128MiB", "128 mib", "128Mi", "128M", "128m", "0.125GiB", "134217728B", "134217728 bytes"}},
		{Sizes, 1_500_000_000, []string{"1.5 GB", "1.5gb", "1500MB"}},
		{Sizes, math.MaxInt64, []string{"9223372036854775807B"}},
		{Sizes, 0, []string{"0", "0B"}},
		{Sizes, Unlimited, []string{"forever", "UNLIMITED"}},
	} {
		for _, text := range c.spellings {
			if got, err := c.measure.Parse(text); got != c.want || err != nil {
				t.Errorf("%s %q = %d, %v; want %d", c.measure.noun, text, got, err, c.want)
			}
		}
	}
}

func TestUnclearAmountsSayWhatToWrite(t *testing.T) {
	for _, c := range []struct {
		measure      Measure
		text, advice string
	}{
		{Durations, "30", "needs a unit, as in 30d"},
		{Durations, "1h30", "30 needs a unit"},
		{Durations, "6M", "minutes or months"},
		{Durations, "6 months", "write days"},
		{Durations, "1,5h", "write 1.5 or 1500"},
		{Durations, "-1", "write forever"},
		{Durations, "1GiB", `unknown unit "GiB"`},
		{Durations, "999999999999y", "too large"},
		{Durations, "1:30", "needs a unit"},
		{Durations, "", "write one like 30d"},
		{Durations, "never", "write one like 30d"},
		{Sizes, "128", "needs a unit, as in 128MiB"},
		{Sizes, "1,500MB", "write 1.5 or 1500"},
		{Sizes, "1 500 MB", "needs a unit"},
		{Sizes, "1GB500MB", "write one like 128MiB"},
		{Sizes, "1e9", "unknown unit"},
		{Sizes, "30d", "unknown unit"},
		{Sizes, "8192PiB", "too large"},
	} {
		if got, err := c.measure.Parse(c.text); err == nil || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%s %q = %d, %v; want advice with %q", c.measure.noun, c.text, got, err, c.advice)
		}
	}
}
