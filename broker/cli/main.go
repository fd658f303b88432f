// Package cli is the firn command. Its subcommands but serve and health are Kafka
// clients, and reach a broker only through its listener.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailed = 1
	exitUsage  = 2
	// exitSignal plus a signal's number is how a shell reports death by it.
	exitSignal = 128
)

// Main runs the command that args name, on the process's standard streams, and
// returns its exit status. A first SIGINT or SIGTERM asks the command to
// finish; a second makes Main return without waiting for it.
func Main(args []string) int {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)

	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	done := make(chan int, 1)
	go func() { done <- run(ctx, args, os.Stdin, os.Stdout, os.Stderr) }()

	for {
		select {
		case status := <-done:
			return status
		case sig := <-signals:
			if ctx.Err() != nil {
				return exitSignal + int(sig.(syscall.Signal))
			}
			interrupt()
		}
	}
}

func rootCommand() *cobra.Command {
	root := group("firn", "A Kafka-protocol broker that keeps old records in an object store",
		serveCommand(), healthCommand(), topicCommand(), produceCommand(), consumeCommand(), groupCommand(),
		retentionCommand(), tierCommand(), clusterCommand(), configCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = cmp.Or(info.Main.Version, "(devel)")
	}
	return root
}

// kafkaHabits says what to write for the flags of Kafka's tools that Firn lacks.
var kafkaHabits = map[string]string{
	"--topic":          "the topic is an argument, as in 'firn consume orders'",
	"--from-beginning": "'firn consume' begins at the start unless --from says otherwise",
	"--max-messages":   "'firn consume' takes --count",

	"--to-earliest": "'firn group reset' takes --to start",
	"--to-latest":   "'firn group reset' takes --to end",
	"--to-offset":   "'firn group reset' takes the offset in --to",
	"--to-datetime": "'firn group reset' takes the time in --to",
	"--by-duration": "'firn group reset' takes the duration in --to, as in '2h ago'",
	"--shift-by":    "'firn group reset' takes --shift",
	"--execute":     "'firn group reset' acts unless --dry-run is given",

	"--replication-factor": "'firn cluster rebalance --replication-factor' changes that of a topic that exists",
}

func flagError(_ *cobra.Command, err error) error {
	if advice, ok := kafkaHabits[strings.TrimPrefix(err.Error(), "unknown flag: ")]; ok {
		return usagef("%w; %s", err, advice)
	}
	return usageError{err}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	for line := range strings.SplitSeq("firn: "+err.Error(), "\n") {
		fmt.Fprintln(stderr, printable(line))
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// usageError is a fault in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// group returns a command that only holds others. Left to itself, cobra answers
// a mistyped subcommand with the help text and a successful exit.
func group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		// The flags after a mistyped subcommand are not what is wrong.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q; did you mean '%s %s'?", args[0], cmd.CommandPath(), near[0])
			}
			return usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

func noArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unexpected argument %q", args[0])
	}
	return nil
}

func someTopics(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("name a topic, as in '%s orders'", cmd.CommandPath())
	}
	return nil
}

func oneTopic(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usagef("expected one topic, got %q; a value that holds a space needs quotes", args)
	}
	return someTopics(cmd, args)
}
