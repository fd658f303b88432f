package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker"
)

// ballastBytes is added to the garbage that the collector waits for. A broker's live heap
// is a few megabytes, so even a light load would otherwise be paused every second.
const ballastBytes = 24 << 20

func serveCommand() *cobra.Command {
	var opts broker.Options
	cmd := &cobra.Command{
		Use:   "serve [server.properties]",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or SIGINT. A second signal ends it at once.

Settings come from the file, then the environment (FIRN_LOG_DIRS sets log.dirs),
then --override; the last wins. With none, the broker listens on 127.0.0.1:9092
and keeps its logs, its metadata and its bucket in ./firn-data.`,
		Example: `  firn serve
  firn serve server.properties --override remote.storage.url=s3://my-bucket/firn`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("expected at most one settings file, got %q; each key=value needs its own --override", args)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				opts.File = args[0]
			}
			opts.Environ = os.Environ()
			opts.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			return serve(cmd, opts)
		},
	}
	cmd.Flags().StringArrayVar(&opts.Overrides, "override", nil, "a broker setting, as `key=value` (repeatable)")
	return cmd
}

func serve(cmd *cobra.Command, opts broker.Options) error {
	ctx := cmd.Context()
	b, err := broker.Start(ctx, opts)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil // told to stop while starting, and did
		}
		return err
	}

	// It is never touched, and so takes no memory.
	defer runtime.KeepAlive(make([]byte, ballastBytes))

	ready := "Firn is ready on " + strings.Join(b.Addrs(), ", ")
	if addr := b.HTTPAddr(); addr != "" {
		ready += " (HTTP on " + addr + ")"
	}
	fmt.Fprintln(cmd.OutOrStdout(), ready)

	select {
	case <-ctx.Done():
		opts.Logger.Info("stopping")
	case <-b.Done():
	}
	return b.Close()
}
