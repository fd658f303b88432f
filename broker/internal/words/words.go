// Package words writes numbers, lists and users' text as the command line and the
// console both show them.
package words

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/broker/internal/config/units"
)

// Printable escapes what a terminal or a browser would obey or hide instead of
// showing: control characters, invisible formatting, and bytes that are not UTF-8.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Count puts a number before a noun that takes an s in the plural.
func Count[N ~int | ~int16 | ~int32 | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List lists things as a sentence does, and only counts those beyond a limit.
func List(things []string, limit int) string {
	if len(things) > limit {
		things = append(things[:limit:limit], strconv.Itoa(len(things)-limit)+" more")
	}
	if last := len(things) - 1; last > 0 {
		return strings.Join(things[:last], ", ") + " and " + things[last]
	}
	return strings.Join(things, "")
}

// Brokers gives "broker 1" or "brokers 1 and 2".
func Brokers(ids []int32) string {
	var names []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		names = append(names, strconv.Itoa(int(id)))
	}
	if len(names) == 1 {
		return "broker " + names[0]
	}
	return "brokers " + List(names, len(names))
}

// Duration spells out ms exactly: "1 hour 30 minutes".
func Duration(ms int64) string {
	if ms == 0 {
		return "0 seconds"
	}
	var terms []string
	for _, u := range units.Durations.Units {
		if ms >= u.Value {
			terms = append(terms, Count(ms/u.Value, u.Name))
			ms %= u.Value
		}
	}
	return strings.Join(terms, " ")
}

// Size writes n exactly, in the largest unit that takes at most two decimals, so
// that a size comes back much as it was typed.
func Size(n int64) string {
	for _, u := range units.Sizes.Units {
		if u.Value > 1 && n >= u.Value && n%u.Value*100%u.Value == 0 {
			digits := fmt.Sprintf("%d.%02d", n/u.Value, n%u.Value*100/u.Value)
			return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + " " + u.Name
		}
	}
	return Count(n, "byte")
}

// RoughSize is for a size that was measured: "3.0 MiB".
func RoughSize(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
