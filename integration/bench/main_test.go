package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestMain(m *testing.M) {
	serveMinimalIfAsked()
	harness.Main(m)
}

func TestTheSmokeFormRunsEveryScenarioAndLeavesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	for _, tool := range []string{"minio", "java"} {
		harness.Tool(t, tool)
	}
	harness.KafkaClassPath(t)
	var chosen []string
	for _, s := range scenarios {
		// More JVMs and clusters are too much for the short form.
		if harness.Full() || !slices.Contains([]string{"start", "compaction", "tls", "acl", "replicated", "replicated-latency", "failover", "shutdown", "transactions", "disaster", "partitions", "segments", "restore"}, s.name) {
			chosen = append(chosen, s.name)
		}
	}
	dir, drawn := t.TempDir(), filepath.Join(t.TempDir(), "chart.svg")
	var stdout, stderr strings.Builder
	if code := run(t.Context(), []string{"-smoke", "-dir", dir, "-chart", drawn, "-scenarios", strings.Join(chosen, ",")}, &stdout, &stderr); code != 0 {
		t.Fatalf("exit code %d:\n%s", code, &stderr)
	}
	report := stdout.String()
	if tables := strings.Count(report, "### "); tables <= len(chosen) {
		t.Errorf("%d tables for %d scenarios and their targets:\n%s", tables, len(chosen), report)
	}
	// Counts do not depend on the machine's speed.
	for _, row := range []string{"| Cold seek | requests, GETs | 2 |", "| Cold seek, index cached | requests, GETs | 1 |"} {
		if !strings.Contains(report, row) {
			t.Errorf("the targets lack %s:\n%s", row, report)
		}
	}
	if svg, err := os.ReadFile(drawn); !strings.Contains(string(svg), "Hot consume: rate, against Kafka") {
		t.Errorf("the chart lacks a row: %v\n%s", err, svg)
	}
	if strings.Contains(report, "NaN") || strings.Contains(report, "Inf") {
		t.Errorf("a turn measured nothing:\n%s", report)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestBadArgumentsAreExplained(t *testing.T) {
	for args, want := range map[string]string{
		"-scenarios=hot,warm": `no scenario "warm"`,
		"-scenarios=":         `no scenario ""`,
		"hot":                 `unexpected argument "hot"`,
		"-rounds=0":           "-rounds must be at least 1",
		"-faults=0":           "-faults must be at least 1",
		"-driver=file":        `no driver "file"`,
	} {
		var stdout, stderr strings.Builder
		if code := run(t.Context(), []string{args}, &stdout, &stderr); code != exitFailed || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit code %d and %q, want %q", args, code, &stderr, want)
		}
	}
}
