package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/restore"
	"github.com/firn/firn/tier"
)

func restoreCommand() *cobra.Command {
	var (
		source bucketSource
		opts   restore.Options
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "restore [server.properties]",
		Short: "Bring a cluster back from its bucket, into an empty etcd",
		Long: `Bring a cluster back from its bucket, into an empty etcd: its topics, their
tiered records, the groups' offsets, ACLs and quotas. No record is downloaded.

Give it the settings that the brokers will start with; they name the bucket and
the new etcd. For embedded etcd, run it on the broker's machine as its user.
Then start any number of brokers.

If the old cluster is still running, it loses the use of the bucket for good.
See what would come back with --dry-run first. If the restore is interrupted,
run it again. It never overwrites a cluster in etcd.`,
		Example: `  firn restore server.properties --dry-run
  firn restore --override remote.storage.url=s3://my-bucket/firn
  firn restore server.properties --keep-disks 1,2,3`,
		Args: oneSettingsFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			source.opener = opts.Open
			stored, err := source.open(cmd, settingsFile(args))
			if err != nil {
				return err
			}
			defer stored.close()
			// A mistyped key may leave the etcd at its default.
			writeLabelled(cmd.ErrOrStderr(), "WARNING", stored.settings.Warnings...)
			opts.From = stored.Stored
			report, err := restoreInto(cmd.Context(), stored.settings, opts, cmd.ErrOrStderr())
			switch {
			case err != nil:
				return err
			case asJSON:
				return emitJSON(cmd.OutOrStdout(), report)
			}
			return writeRestore(cmd.OutOrStdout(), report, stored.settings)
		},
	}
	source.offer(cmd)
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "report what would come back, and write nothing")
	cmd.Flags().BoolVar(&opts.AllowDamage, "allow-damage", false, "restore what is left where a latest manifest or copy of offsets is damaged")
	cmd.Flags().Func("keep-disks", "the `ids` of all brokers whose disks survive, such as 1,2,3; nothing on them is lost", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			id, err := parseBroker(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			opts.Kept = slices.Compact(slices.Sorted(slices.Values(append(opts.Kept, id))))
		}
		return nil
	})
	offerJSON(cmd, &asJSON)
	return cmd
}

// restoreInto runs a restore on the etcd that the settings name.
func restoreInto(ctx context.Context, settings *config.Broker, opts restore.Options, log io.Writer) (_ *restore.Report, err error) {
	if embedded := settings.Etcd.Dir; len(settings.Etcd.Endpoints) == 0 {
		unlock, lockErr := lockForRestore(settings, opts)
		if lockErr != nil {
			return nil, lockErr
		}
		defer func() { err = errors.Join(err, unlock()) }()
		if opts.DryRun { // Even to read it is to write its log.
			if _, err := os.Stat(embedded); err == nil {
				writeLabelled(log, "Note", "a dry run does not open "+embedded+"; the restore will refuse it if it holds a cluster")
			}
			return restore.Run(ctx, opts)
		}
	}
	target, err := cluster.OpenTarget(ctx, cluster.NewConfig(settings.Etcd, "", slog.New(slog.NewTextHandler(log, nil))))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	opts.Into = target
	return restore.Run(ctx, opts)
}

// lockForRestore locks the log dirs beside an embedded etcd, and refuses those that its broker
// could not start on afterwards.
func lockForRestore(settings *config.Broker, opts restore.Options) (unlock func() error, err error) {
	cfg := settings.Tier
	cfg.NodeID = settings.NodeID
	if opts.DryRun { // Opening a log dir would create it.
		cfg.Dirs = slices.DeleteFunc(slices.Clone(cfg.Dirs), func(dir string) bool {
			_, err := os.Stat(dir)
			return err != nil
		})
		if len(cfg.Dirs) == 0 {
			return func() error { return nil }, nil
		}
	}
	engine, err := tier.Open(cfg)
	if err != nil {
		return nil, err
	}
	dirs := strings.Join(cfg.Dirs, ",")
	switch had, id := engine.Identity().ClusterID, opts.From.Description.ClusterID; {
	case len(opts.Kept) > 0 && !slices.Equal(opts.Kept, []int32{cfg.NodeID}):
		err = fmt.Errorf("embedded etcd serves broker %d alone, and --keep-disks names %s: set etcd.endpoints to an etcd that they can share",
			cfg.NodeID, brokersNamed(opts.Kept))
	case had != "" && had != id:
		err = fmt.Errorf("the log dirs %s belong to cluster %s, and nothing was changed: to restore cluster %s, set log.dirs to empty directories", dirs, had, id)
	case had != "" && len(opts.Kept) == 0:
		err = fmt.Errorf("the log dirs %s already hold cluster %s, and nothing was changed: if its etcd is lost, pass --keep-disks %d to keep their records; "+
			"to restore from the bucket alone, set log.dirs to empty directories", dirs, had, cfg.NodeID)
	}
	if err != nil {
		return nil, errors.Join(err, engine.Unlock())
	}
	return engine.Unlock, nil
}
