package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/firn/firn/broker/internal/words"
)

var (
	printable    = words.Printable
	inWords      = words.List
	brokersNamed = words.Brokers
)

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

func count[N integer](n N, noun string) string { return words.Count(n, noun) }

// plural picks the words that agree with a number.
func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// unescapeSeparator lets a tab be typed as \t, which a shell passes on as it is.
func unescapeSeparator(s string) string { return strings.ReplaceAll(s, `\t`, "\t") }
