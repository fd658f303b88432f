package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/tier"
)

func clusterMoveMetadataCommand() *cobra.Command {
	var overrides []string
	cmd := &cobra.Command{
		Use:   "move-metadata [server.properties]",
		Short: "Move a stopped broker's metadata from its embedded etcd to an external one",
		Long: `Move a stopped broker's metadata from its embedded etcd to an external one.

Run it on the broker's machine, as the broker's user, with the settings that the
broker will start with afterwards: they are read as 'firn serve' reads them, and
name the log dirs and the new etcd. The embedded etcd does not start again.

If it is interrupted, run it again. It never overwrites another cluster.`,
		Example: "  firn cluster move-metadata server.properties",
		Args:    serveCommand().Args,
		RunE: func(cmd *cobra.Command, args []string) error {
			var file string
			if len(args) == 1 {
				file = args[0]
			}
			settings, err := config.Load(file, os.Environ(), overrides)
			if err != nil {
				return err
			}
			keys, err := moveMetadata(cmd.Context(), settings, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				return err
			}
			outcome := "The metadata has moved"
			if keys > 0 {
				outcome = fmt.Sprintf("Moved %d keys", keys)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s to etcd, under %s. Start the broker with these settings.\n", outcome, settings.Etcd.Prefix)
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&overrides, "override", nil, "a broker setting, as `key=value` (repeatable)")
	return cmd
}

func moveMetadata(ctx context.Context, settings *config.Broker, logger *slog.Logger) (keys int, err error) {
	if len(settings.Etcd.Endpoints) == 0 {
		return 0, errors.New("the settings name no etcd to move to: write, for example, etcd.endpoints=http://etcd-1:2379,http://etcd-2:2379")
	}
	// Opening log dirs would create them.
	dir := config.EmbeddedDir(settings.Tier.Dirs[0])
	if _, err := os.Stat(dir); err != nil {
		return 0, fmt.Errorf("there is no embedded etcd to move (%w): check log.dirs, and the working directory if they are relative", err)
	}
	dirs := settings.Tier
	dirs.NodeID = settings.NodeID
	engine, err := tier.Open(dirs)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, engine.Unlock()) }()

	identity := engine.Identity()
	if identity.ClusterID == "" {
		return 0, fmt.Errorf("no broker has run on %s, so there is nothing to move", dirs.Dirs[0])
	}
	cfg := cluster.NewConfig(settings.Etcd, identity.ClusterID, logger)
	cfg.Dir = dir
	return cluster.Transfer(ctx, cfg, identity.Seen)
}
