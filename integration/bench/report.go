package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A report prints Markdown as the scenarios end, and keeps their targets for last.
type report struct {
	out     io.Writer
	targets []target
}

type target struct {
	what, wanted, measured string
	met                    bool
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

// rates prints each entry's throughput and cost.
func (r *report) rates(title string, entries []*entry) {
	rows := [][]string{{"Load", "Server", "MB/s", "Server's CPU, s/GB"}}
	for _, e := range entries {
		cpu := "–"
		if len(e.server.pids) > 0 {
			cpu = e.spread(sample.cpuPerGB).format(2)
		}
		rows = append(rows, []string{e.load, e.server.name, e.spread(sample.rate).format(0), cpu})
	}
	r.table(title, rows)
}

// commits is rates for turns that count commits.
func (r *report) commits(title string, entries []*entry) {
	rows := [][]string{{"Server", "Commits/s", "Server's CPU, µs a commit"}}
	for _, e := range entries {
		rows = append(rows, []string{e.server.name, e.spread(sample.rate).format(0), e.spread(sample.microsPerCommit).format(1)})
	}
	r.table(title, rows)
}

// transactions is commits for turns that also time each transaction.
func (r *report) transactions(title string, entries []*entry) {
	rows := [][]string{{"Load", "Server", "Transactions/s", "Server's CPU, µs each", "Commit, p50 ms", "Commit, p99", "Whole, p50", "Whole, p99"}}
	for _, e := range entries {
		row := []string{e.load, e.server.name, e.spread(sample.rate).format(0), e.spread(sample.microsPerCommit).format(0)}
		commit50, whole50 := e.transactionMillis(50)
		commit99, whole99 := e.transactionMillis(99)
		for _, millis := range []float64{commit50, commit99, whole50, whole99} {
			row = append(row, fmt.Sprintf("%.2f", millis))
		}
		rows = append(rows, row)
	}
	r.table(title, rows)
}

// latencies prints percentiles of the time from when a record was due.
func (r *report) latencies(title string, entries []*entry) {
	rows := [][]string{{"Server", "Acknowledged, p50", "Acknowledged, p99", "Delivered, p50", "Delivered, p99"}}
	for _, e := range entries {
		cell := func(latency func(sample) time.Duration) string {
			return e.spread(func(s sample) float64 { return latency(s).Seconds() * 1000 }).format(2)
		}
		rows = append(rows, []string{
			e.server.name,
			cell(func(s sample) time.Duration { return percentile(s.acknowledged, 50) }),
			cell(func(s sample) time.Duration { return percentile(s.acknowledged, 99) }),
			cell(func(s sample) time.Duration { return percentile(s.delivered, 50) }),
			cell(func(s sample) time.Duration { return percentile(s.delivered, 99) }),
		})
	}
	r.table(title, rows)
}

// times prints how long each entry's turns took.
func (r *report) times(title string, entries []*entry) {
	rows := [][]string{{"Event", "Server", "Seconds"}}
	for _, e := range entries {
		rows = append(rows, []string{e.load, e.server.name, e.spread(sample.seconds).format(3)})
	}
	r.table(title, rows)
}

// wantAhead holds one entry's median rate to a multiple of another's.
func (r *report) wantAhead(e *entry, factor float64, of *entry) {
	ratio := e.rate() / of.rate()
	r.targets = append(r.targets, target{
		e.load, fmt.Sprintf("at least %.1f × %s", factor, of.server.name), fmt.Sprintf("%.3f ×", ratio), ratio >= factor,
	})
}

// wantPrompt holds a percentile of one entry's commit latency to another's.
func (r *report) wantPrompt(e *entry, percent int, of *entry) {
	own, _ := e.transactionMillis(percent)
	other, _ := of.transactionMillis(percent)
	r.targets = append(r.targets, target{
		fmt.Sprintf("%s: commit, p%d", e.load, percent), "at most 1.0 × " + of.server.name, fmt.Sprintf("%.3f ×", own/other), own <= other,
	})
}

// wantRate holds an entry's median rate to so many MB/s.
func (r *report) wantRate(e *entry, least float64) {
	r.targets = append(r.targets, target{
		e.load, fmt.Sprintf("at least %.0f MB/s", least), fmt.Sprintf("%.1f MB/s", e.rate()), e.rate() >= least,
	})
}

// wantWithin holds an entry's median time to a limit.
func (r *report) wantWithin(e *entry, limit time.Duration) {
	seconds := e.spread(sample.seconds).median
	r.targets = append(r.targets, target{
		e.load, fmt.Sprintf("under %g s", limit.Seconds()), fmt.Sprintf("%.3f s", seconds), seconds < limit.Seconds(),
	})
}

func (r *report) wantUnder(what string, bytes, limit int64) {
	r.targets = append(r.targets, target{what, "under " + megabytes(limit), megabytes(bytes), bytes < limit})
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/mb) }

// judge prints the targets, and reports whether all are met.
func (r *report) judge() (met bool) {
	met = true
	rows := [][]string{{"Firn's target", "Wanted", "Measured", "Result"}}
	for _, t := range r.targets {
		result := "met"
		if !t.met {
			result, met = "**missed**", false
		}
		rows = append(rows, []string{t.what, t.wanted, t.measured, result})
	}
	if len(r.targets) > 0 {
		r.table("Targets", rows)
	}
	return met
}
