// Command bench measures the built broker beside Apache Kafka, and beside the
// least that any server could do. It prints Markdown tables, and exits with 1 if
// a target is missed and with 2 if a check fails. docs/performance.md gives the
// method. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	exitMissed = 1
	exitFailed = 2
)

// A scenario takes its measurements, and adds a table and its targets to the report.
type scenario struct {
	name    string
	run     func(*bench, *scope)
	charted bool
}

// scenarios run in this order. Idle comes early, while no server has had load,
// and replicated before any JVM of the cluster is restarted. Transactions come
// late, as their topic stays and would add to what a failover moves.
var scenarios = []scenario{
	{"start", (*bench).start, true},
	{"idle", (*bench).idle, true},
	{"produce", (*bench).produce, true},
	{"hot", (*bench).hot, true},
	{"latency", (*bench).latency, true},
	{"client", (*bench).client, false},
	{"commits", (*bench).commits, false},
	{"offload", (*bench).offload, true},
	{"cold", (*bench).cold, true},
	{"seek", (*bench).seek, true},
	{"contention", (*bench).contention, true},
	{"peak", (*bench).peak, true},
	{"compaction", (*bench).compaction, false},
	{"tls", (*bench).encrypted, true},
	{"acl", (*bench).acl, false},
	{"replicated", (*bench).replicated, true},
	{"replicated-latency", (*bench).replicatedLatency, true},
	{"failover", (*bench).failover, false},
	{"shutdown", (*bench).shutdown, false},
	{"join", (*bench).join, false},
	{"transactions", (*bench).transactions, false},
	{"disaster", (*bench).disaster, false},
	{"partitions", (*bench).partitions, false},
	{"segments", (*bench).segments, false},
	{"connections", (*bench).connections, false},
	{"restore", (*bench).restore, false},
}

// bench is one run.
type bench struct {
	options
	report report
	root   *scope

	// These are started, or found, at first need.
	field     *field
	archive   *archive
	firnTrio  *firnTrio
	kafkaTrio *trio
	jvm       []string
}

func main() {
	serveMinimalIfAsked()
	// These signals must not end the program before it has removed its files.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // It is no reason to stop: a write to a killed broker raises it too.
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	harness.Close()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	opts, err := parseOptions(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return exitFailed
	}
	b := &bench{options: opts, report: report{out: stdout}, root: newScope(ctx, opts.dir, stderr)}
	defer context.AfterFunc(ctx, func() { b.root.Logf("interrupted; cleaning up") })()
	b.root.do(b.measure)
	if b.root.Failed() {
		return exitFailed
	}
	if met := b.report.judge(); !met && !b.smoke {
		return exitMissed
	}
	return 0
}

func (b *bench) measure(t *scope) {
	if runtime.GOOS != "linux" {
		t.Fatalf("the benchmark reads CPU time and memory as Linux gives them")
	}
	t.must("check for disk space", needSpace(b.dir, b.diskBytes))
	harness.Binary(t)
	b.introduce(t)
	for _, s := range b.scenarios {
		began, earlier := time.Now(), len(b.report.targets)
		t.within(func(t *scope) { s.run(b, t) })
		for i := earlier; i < len(b.report.targets); i++ {
			b.report.targets[i].charted = s.charted
		}
		t.Logf("%s took %s", s.name, time.Since(began).Round(time.Second))
	}
	if b.chart != "" {
		t.must("write the chart", os.WriteFile(b.chart, chart(b.report.targets, describeMachine(t)), 0o644))
	}
}

func (b *bench) introduce(t *scope) {
	b.report.say(fmt.Sprintf("Firn (%s, `%s://` driver) on %s.", runtime.Version(), b.driver, describeMachine(t)))
	b.report.say(fmt.Sprintf("Rounds: %d dropped, then the median (range) of %d. An MB is 10^6 bytes.", b.dropped, b.rounds))
	if b.smoke {
		b.report.say("This is the smoke form: its figures mean nothing, and a miss does not fail it.")
	}
}
