package main

import (
	"fmt"
	"io"
	"strings"
)

// A report prints Markdown as the scenarios end, and keeps their targets for last.
type report struct {
	out     io.Writer
	targets []target
}

func (r *report) say(paragraph string) { fmt.Fprintf(r.out, "%s\n\n", paragraph) }

// table prints a table whose first row is its header.
func (r *report) table(title string, rows [][]string) {
	fmt.Fprintf(r.out, "### %s\n\n", title)
	for i, row := range rows {
		fmt.Fprintf(r.out, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(r.out, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	fmt.Fprintln(r.out)
}

// figures prints a row for each entry. A figure that a server does not have reads as zero.
func (r *report) figures(title string, entries []*entry, figures ...figure) {
	rows := [][]string{{"Work", "Server"}}
	for _, f := range figures {
		rows[0] = append(rows[0], f.String())
	}
	for _, e := range entries {
		row := []string{e.load, e.server.name}
		for _, f := range figures {
			cell := "–"
			if reading := e.read(f); reading.high > 0 {
				cell = reading.String()
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	r.table(title, rows)
}

// A bound is what a median, or the ratio of two, is held to.
type bound struct {
	value float64
	upper bool
}

func atLeast(value float64) bound { return bound{value, false} }
func atMost(value float64) bound  { return bound{value, true} }

func (b bound) admits(v float64) bool { return b.upper && v <= b.value || !b.upper && v >= b.value }

func (b bound) String() string {
	if b.upper {
		return fmt.Sprintf("≤ %.4g", b.value)
	}
	return fmt.Sprintf("≥ %.4g", b.value)
}

// A target holds a reading of Firn's to a bound.
type target struct {
	reading
	bound
	against *reading // if set, the bound is on the ratio to this
	charted bool
}

func (t target) measured() float64 {
	if t.against == nil {
		return t.median
	}
	return t.median / t.against.median
}

func (t target) met() bool { return t.admits(t.measured()) }

// want holds an entry's median to a bound.
func (r *report) want(e *entry, f figure, b bound) {
	r.targets = append(r.targets, target{reading: e.read(f), bound: b})
}

// wantOf holds an entry's median to a multiple of another's.
func (r *report) wantOf(e *entry, f figure, b bound, other *entry) {
	r.targets = append(r.targets, target{reading: e.read(f), bound: b, against: new(other.read(f))})
}

// yardstick names what a ratio is taken to: another server, or the same one under other work.
func (t target) yardstick() string {
	if t.against.server == t.server {
		own, _, _ := strings.Cut(t.load, ", ")
		return strings.TrimPrefix(t.against.load, own+", ")
	}
	return t.against.server
}

// judge prints the targets, and reports whether all are met.
func (r *report) judge() (met bool) {
	met = true
	rows := [][]string{{"Work", "Figure", "Firn", "Against", "Ratio", "Target", "Result"}}
	for _, t := range r.targets {
		against, ratio, wanted, result := "", "", t.bound.String(), "met"
		if t.against != nil {
			against, ratio, wanted = fmt.Sprintf("%s: %s", t.yardstick(), t.against), digits(t.measured()), wanted+" ×"
		}
		if !t.met() {
			result, met = "**missed**", false
		}
		rows = append(rows, []string{t.load, t.figure.String(), t.reading.String(), against, ratio, wanted, result})
	}
	if len(r.targets) > 0 {
		r.table("Targets", rows)
	}
	return met
}
