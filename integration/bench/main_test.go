package main

import (
	"os"
	"runtime"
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
	// Four more JVMs are too much for the short form.
	chosen, targets := "idle,produce,hot,client,commits,cold,peak,join", 9
	if harness.Full() {
		chosen, targets = chosen+",replicated,failover,shutdown,transactions", 24
		if n := strings.Count(chosen, ",") + 1; n != len(scenarios) {
			t.Fatalf("the test names %d scenarios of %d", n, len(scenarios))
		}
	}
	dir := t.TempDir()
	var stdout, stderr strings.Builder
	if code := run(t.Context(), []string{"-smoke", "-dir", dir, "-scenarios", chosen}, &stdout, &stderr); code != 0 {
		t.Fatalf("exit code %d:\n%s", code, &stderr)
	}
	report := stdout.String()
	// Each scenario has a table, the client has two, and the targets have theirs.
	if tables := strings.Count(report, "### "); tables != len(strings.Split(chosen, ","))+2 {
		t.Errorf("%d tables:\n%s", tables, report)
	}
	if verdicts := strings.Count(report, "| met |") + strings.Count(report, "| **missed** |"); verdicts != targets {
		t.Errorf("%d targets, not %d:\n%s", verdicts, targets, report)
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
