package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// printable escapes what a terminal would obey or hide instead of showing:
// control characters, invisible formatting, and bytes that are not UTF-8.
func printable(s string) string {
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

func writeLines(out io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(out, printable(line))
	}
}

// table holds rows of cells, to be written in aligned columns.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) write(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		if _, err := fmt.Fprintln(w, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return w.Flush()
}

type integer interface {
	~int | ~int16 | ~int32 | ~int64
}

func decimal[N integer](n N) string { return strconv.FormatInt(int64(n), 10) }

// count puts a number before a noun that takes an s in the plural.
func count[N integer](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return decimal(n) + " " + noun
}

// plural picks the words that agree with a number.
func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// inWords lists things as a sentence does, and only counts those beyond a limit.
func inWords(things []string, limit int) string {
	if len(things) > limit {
		things = append(things[:limit:limit], decimal(len(things)-limit)+" more")
	}
	if last := len(things) - 1; last > 0 {
		return strings.Join(things[:last], ", ") + " and " + things[last]
	}
	return strings.Join(things, "")
}

// brokersNamed gives "broker 1" or "brokers 1 and 2".
func brokersNamed(ids []int32) string {
	var names []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		names = append(names, decimal(id))
	}
	return plural(len(names), "broker ", "brokers ") + inWords(names, len(names))
}

// unescapeSeparator lets a tab be typed as \t, which a shell passes on as it is.
func unescapeSeparator(s string) string { return strings.ReplaceAll(s, `\t`, "\t") }
