// Package cli is the firn command. Its subcommands, but for health, reach a running
// broker only as Kafka clients, through its listener.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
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
// finish; a second makes Main return without waiting for it. Serve takes over the
// process's default loggers.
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
		retentionCommand(), tierCommand(), clusterCommand(), restoreCommand(), aclCommand(), userCommand(), quotaCommand(),
		configCommand(), versionCommand(), completionCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.Version = thisBuild().Version
	root.Example = `  firn serve
  firn topic create orders --retention 30d --local-retention 2h
  seq 3 | firn produce orders
  firn consume orders --from -2h
  firn tier status`
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	addCompletions(root)
	return root
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errLogged):
		return exitFailed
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

// errLogged fails a command that has already said why, in a form of its own.
var errLogged = errors.New("see the log")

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
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return unknownCommand(cmd, args[0])
		},
	}
	// An alias may put these before any command, and before --help or a mistyped one.
	for name, shorthand := range map[string]string{"bootstrap-server": "b", "command-config": ""} {
		cmd.Flags().StringP(name, shorthand, "", "")
		cmd.Flags().Lookup(name).Hidden = true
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
