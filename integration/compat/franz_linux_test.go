package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// franzPackage is tested where the module cache has it, at the version in go.mod.
const franzPackage = "github.com/twmb/franz-go/pkg/kgo"

// franzMustPass keeps a new release of franz-go from dropping, unnoticed, the
// tests that matter most here.
var franzMustPass = []string{
	"TestGroupETL/range", "TestGroupETL/cooperative-sticky", "TestGroupETL/cooperative-sticky/static",
	"TestGroupETL/range/848", "TestGroupETL/sticky/848", "TestGroupETL/sticky/848/static",
	"TestTxnEtl/range", "TestTxnEtl/cooperative-sticky", "TestTxnEtl/cooperative-sticky/static",
	"TestTxnEtl/range/848", "TestTxnEtl/sticky/848", "TestTxnEtl/sticky/848/static",
	"TestGroupSimple", franzRacy, "TestSCRAMAuth", "TestSCRAMAuthBadCredentials",
}

// franzRacy polls until it has records of any two topics, and then wants those to
// be its own two. It also consumes __consumer_offsets, whose records may come first
// from another broker: against three brokers of Kafka 4.4 it failed so in 5 runs of
// 40. So it gets a single broker, which answers for all three topics at once.
const franzRacy = "Test848RegexBrokerResolves"

// franzTransactions gets a cluster whose segments hold at most thirty batches, so that
// transactions span them.
const franzTransactions = "TestTxnEtl"

// franzLogins get a broker of their own: given a SCRAM user, every test logs in.
const franzLogins = "TestSCRAMAuth.*"

func TestClientFranzGoPassesItsOwnTests(t *testing.T) {
	harness.OnlyFull(t)
	harness.Tool(t, "minio")
	// Some of its tests dial fixed ports, where they expect to find nobody.
	harness.InOwnNetwork(t, func() {
		leftOut := franzLeftOut(t)
		single := harness.StartBroker(t)
		passed := judge(t, runFranzTests(single.Addr, 1, "-run=^"+franzRacy+"$"))
		passed = append(passed, judge(t, runFranzLogins(t))...)
		// Segments leave the disk while the tests run, so consumers that lag or start late read the bucket.
		onCluster := func(selection string, rolling harness.Settings) {
			c := startCluster(t, rolling, harness.Settings{"log.local.retention.bytes": "0"})
			passed = append(passed, judge(t, runFranzTests(c.Addr, 3, selection))...)
			cold := c.Metric("firn_fetch_bytes_total", `path="memory"`)
			if t.Logf("%.0f bytes were read from the bucket", cold); cold == 0 {
				t.Errorf("with %s nothing was read from the bucket", selection)
			}
			c.Stop()
		}
		onCluster("-skip=^("+strings.Join(append(leftOut, franzRacy, franzLogins, franzTransactions), "|")+")$", harness.Settings{"log.roll.ms": "10000"})
		small := harness.SegmentsOf(30)
		onCluster("-run=^"+franzTransactions+"$", harness.Settings{
			"log.index.size.max.bytes": small["segment.index.bytes"], "log.index.interval.bytes": small["index.interval.bytes"],
			"log.roll.ms": "2000", // The input comes in few batches, and should be cold for the groups that start late.
		})
		t.Logf("%d tests and subtests passed", len(passed))
		for _, name := range franzMustPass {
			if !slices.Contains(passed, name) {
				t.Errorf("%s did not pass", name)
			}
		}
	})
}

func runFranzLogins(t *testing.T) []byte {
	b := harness.NewBroker(t, harness.Settings{
		"sasl.enabled.mechanisms": scram256, "sasl.scram.initial.username": "admin", "sasl.scram.initial.password": "secret",
	})
	b.Secure(saslPlain)
	b.Start()
	return runFranzTests(b.Addr, 1, "-run=^"+franzLogins+"$", "KGO_TEST_SCRAM=admin:secret", "KGO_TEST_SCRAM_SEEDS="+b.Addr)
}

// runFranzTests runs the tests that a flag selects, and returns a report for judge.
func runFranzTests(seeds string, replicas int, selection string, env ...string) []byte {
	cmd := franzTests("-json", "-count=1", "-timeout=15m", "-parallel=4", selection)
	cmd.Env = append(cmd.Env, "KGO_SEEDS="+seeds, fmt.Sprint("KGO_TEST_RF=", replicas), "KGO_TEST_RECORDS=50000", "KGO_LOG_LEVEL=none")
	cmd.Env = append(cmd.Env, env...)
	report, err := cmd.CombinedOutput()
	if err != nil {
		report = fmt.Appendln(report, err)
	}
	return report
}

// franzTests prepares go test, free of any settings that the user has for that suite.
func franzTests(flags ...string) *exec.Cmd {
	cmd := harness.Command("go", append([]string{"test", "-vet=off", franzPackage}, flags...)...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "KGO_") })
	cmd.Env = append(cmd.Env, "GOPROXY=off")
	return cmd
}

// franzLeftOut returns the tests that the table names. They must all exist.
func franzLeftOut(t *testing.T) (names []string) {
	table, err := os.ReadFile("franz-go-left-out.md")
	harness.Check(t, err)
	listed, err := franzTests("-list=^Test").CombinedOutput()
	if err != nil {
		t.Fatalf("list franz-go's tests: %v\n%s", err, listed)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| \\w").FindAllStringSubmatch(string(table), -1) {
		if !slices.Contains(strings.Fields(string(listed)), row[1]) {
			t.Errorf("%s is left out, but franz-go has no such test", row[1])
		}
		names = append(names, row[1])
	}
	return names
}

// judge returns the tests that passed by a report of go test -json, and fails t
// for each that failed, was skipped or never ended.
func judge(t *testing.T, report []byte) (passed []string) {
	said := map[string][]string{} // by the tests that have not passed; "" is the package
	for line := range bytes.Lines(report) {
		var event struct{ Action, Test, Output string }
		if json.Unmarshal(line, &event) != nil {
			event.Output = string(line)
		}
		if event.Action != "pass" {
			said[event.Test] = append(said[event.Test], event.Output)
			continue
		}
		if delete(said, event.Test); event.Test != "" {
			passed = append(passed, event.Test)
		}
	}
	for name, lines := range said {
		t.Errorf("%s %s did not pass:\n%.6000s", franzPackage, name, strings.Join(lines, ""))
	}
	return passed
}
