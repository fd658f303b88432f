package units

import (
	"fmt"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("1h30m")
	f.Add("1.5 GB")
	f.Fuzz(func(t *testing.T, text string) {
		for smallest, m := range map[string]Measure{"ms": Durations, "B": Sizes} {
			n, err := m.Parse(text)
			if err != nil || n == Unlimited {
				continue
			}
			if again, err := m.Parse(fmt.Sprint(n, smallest)); n < 0 || again != n || err != nil {
				t.Fatalf("%q is %d, and that is %d: %v", text, n, again, err)
			}
		}
	})
}
