package cli

import (
	"fmt"
	"strings"

	"github.com/firn/firn/broker/internal/config/units"
)

const unlimited = units.Unlimited

// formatDuration spells out ms exactly: "1 hour 30 minutes".
func formatDuration(ms int64) string {
	if ms == 0 {
		return "0 seconds"
	}
	var terms []string
	for _, u := range units.Durations.Units {
		if ms >= u.Value {
			terms = append(terms, count(ms/u.Value, u.Name))
			ms %= u.Value
		}
	}
	return strings.Join(terms, " ")
}

// formatSize writes n exactly, in the largest unit that takes at most two
// decimals, so that a size comes back much as it was typed.
func formatSize(n int64) string {
	for _, u := range units.Sizes.Units {
		if u.Value > 1 && n >= u.Value && n%u.Value*100%u.Value == 0 {
			digits := fmt.Sprintf("%d.%02d", n/u.Value, n%u.Value*100/u.Value)
			return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + " " + u.Name
		}
	}
	return count(n, "byte")
}
