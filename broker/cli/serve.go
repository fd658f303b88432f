package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker"
	"github.com/firn/firn/broker/internal/config"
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
		Args: oneSettingsFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.File, opts.Environ = settingsFile(args), os.Environ()
			logging := config.LoadLogging(opts.File, opts.Environ, opts.Overrides)
			opts.Logger = newLogger(cmd.ErrOrStderr(), logging)
			adoptLibraryLogs(opts.Logger)

			err := serve(cmd, opts, logging)
			if err != nil && logging.JSON {
				opts.Logger.Error("cannot go on", "error", err)
				return errLogged
			}
			return err
		},
	}
	offerOverrides(cmd, &opts.Overrides)
	return cmd
}

func offerOverrides(cmd *cobra.Command, overrides *[]string) {
	cmd.Flags().StringArrayVar(overrides, "override", nil, "a broker setting, as `key=value` (repeatable)")
}

// oneSettingsFile quotes no argument, since a stray one may be a secret.
func oneSettingsFile(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usagef("expected one settings file, got %d arguments; each key=value needs its own --override", len(args))
	}
	return nil
}

// settingsFile returns "" if the arguments name none.
func settingsFile(args []string) string { return cmp.Or(args...) }

func serve(cmd *cobra.Command, opts broker.Options, logging config.Logging) error {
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
	if logging.JSON { // A container's log holds both streams.
		newLogger(cmd.OutOrStdout(), config.Logging{JSON: true}).Info(ready)
	} else {
		fmt.Fprintln(cmd.OutOrStdout(), ready)
	}

	select {
	case <-ctx.Done():
		opts.Logger.Info("stopping")
	case <-b.Done():
	}
	return b.Close()
}
