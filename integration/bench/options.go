package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	mb  = 1e6
	gb  = 1e9
	mib = 1 << 20
	gib = 1 << 30
)

// size is how much work the scenarios do.
//
// turnBytes and topicBytes are below the default segment size, so that no roll
// or upload of one server's runs on into the next one's turn.
type size struct {
	rounds, dropped int
	faultRounds     int           // in each of which a broker is stopped, and started again
	turn            time.Duration // a turn ends after this long,
	turnBytes       int64         // or when it has produced this much
	priming         time.Duration // of the JVM, under each of two loads
	scratchBytes    int64         // written and deleted before each turn
	topicBytes      int64         // what the consume scenarios read
	segmentBytes    int64         // of the uploads under which memory is measured
	cacheBytes      int64         // Firn's cache at that time
	tieredBytes     int64         // of the partition that gains a replica,
	untieredBytes   int64         // and what follows them
	groups          int           // that commit
	acls            int           // that the authorizer has
	uploadInterval  time.Duration // before a disaster
	rest            time.Duration // before idle memory is read
	diskBytes       int64         // the most that a run holds at once, with a margin

	// compactedLocalBytes is the local retention of the topic that is compacted in the bucket.
	compactedLocalBytes int64

	partitionScale, segmentScale, connectionScale scale
	restoreScale                                  scale // segments in each of the usual number of partitions
}

var (
	fullSize = size{
		rounds: 7, dropped: 3, turn: 750 * time.Millisecond, turnBytes: 600 * mb, priming: 5 * time.Second,
		scratchBytes: gb, topicBytes: gb, segmentBytes: gib, cacheBytes: 256 * mib,
		faultRounds: 3, tieredBytes: 2 * gib, untieredBytes: 64 * mib,
		groups: 1000, acls: 10_000, uploadInterval: 5 * time.Second, rest: 5 * time.Second, diskBytes: 12 * gb,
		partitionScale: scale{1000, 10_000}, segmentScale: scale{100, 100_000}, connectionScale: scale{500, 5000},
		restoreScale: scale{1, 10}, compactedLocalBytes: 256 * mib,
	}
	smokeSize = size{
		rounds: 1, dropped: 0, turn: 100 * time.Millisecond, turnBytes: 8 * mb, priming: 100 * time.Millisecond,
		scratchBytes: 4 * mb, topicBytes: 24 * mb, segmentBytes: 20 * mib, cacheBytes: 8 * mib,
		faultRounds: 1, tieredBytes: 8 * mib, untieredBytes: mib,
		groups: 20, acls: 200, uploadInterval: time.Second, rest: 100 * time.Millisecond, diskBytes: 500 * mb,
		partitionScale: scale{3, 30}, segmentScale: scale{20, 400}, connectionScale: scale{10, 100},
		restoreScale: scale{1, 2}, compactedLocalBytes: mib / 2,
	}
)

type options struct {
	size
	scenarios []scenario
	smoke     bool
	java      string
	driver    string
	dir       string
	chart     string
}

// parseOptions explains on stderr whatever it refuses.
func parseOptions(args []string, stderr io.Writer) (options, error) {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	o := options{size: fullSize}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	chosen := flags.String("scenarios", strings.Join(names, ","), "the scenarios to run")
	flags.IntVar(&o.rounds, "rounds", o.rounds, "the rounds that count")
	flags.IntVar(&o.dropped, "drop", o.dropped, "the rounds before those, while the JVM warms up")
	flags.IntVar(&o.faultRounds, "faults", o.faultRounds, "the rounds that count where a broker is started in each")
	flags.DurationVar(&o.turn, "turn", o.turn, "how long a server is under load in each round")
	flags.BoolVar(&o.smoke, "smoke", false, "run one tiny round, to show that everything works")
	flags.StringVar(&o.java, "java", "", "the java program for Kafka (default JAVA_HOME's, else the newest in "+systemJDKs+", else PATH's)")
	flags.StringVar(&o.driver, "driver", "s3", "Firn's store driver: "+strings.Join(harness.Drivers(), " or "))
	flags.StringVar(&o.dir, "dir", os.TempDir(), "a directory on the disk to measure")
	flags.StringVar(&o.chart, "chart", "", "a file in which to draw the ratios, as SVG")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.smoke {
		o.size = smokeSize
		_ = flags.Parse(args) // so that flags beat the smoke form's sizes; it has passed once
	}

	wanted := strings.Split(*chosen, ",")
	o.scenarios = slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !slices.Contains(wanted, s.name) })
	unknown := slices.DeleteFunc(wanted, func(name string) bool { return slices.Contains(names, name) })
	var err error
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: choose scenarios with -scenarios", flags.Arg(0))
	case len(unknown) > 0:
		err = fmt.Errorf("there is no scenario %q: choose from %s", unknown[0], strings.Join(names, ","))
	case !slices.Contains(harness.Drivers(), o.driver):
		err = fmt.Errorf("there is no driver %q: choose %s", o.driver, strings.Join(harness.Drivers(), " or "))
	case o.faultRounds < 1:
		err = fmt.Errorf("-faults must be at least 1, not %d", o.faultRounds)
	case o.rounds < 1 || o.dropped < 0 || o.turn < time.Millisecond:
		err = fmt.Errorf("-rounds must be at least 1, -drop at least 0 and -turn at least 1ms, not %d, %d and %s", o.rounds, o.dropped, o.turn)
	}
	if err != nil {
		fmt.Fprintln(stderr, err)
	}
	return o, err
}
