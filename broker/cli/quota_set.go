package cli

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config/units"
	"github.com/firn/firn/broker/internal/meta"
)

func quotaSetCommand() *cobra.Command {
	var whose entityFlags
	var ops []kmsg.AlterClientQuotasRequestEntryOp
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Limit the rates of a user, a client id, or a user's client id",
		Long: `Limit the rates of a user, a client id, or a user's client id. Write a rate like
10MiB or 1.5MB/s. The value 'default' removes a limit, and those not named stay.`,
		Example: `  firn quota set --user billing --produce 10MiB --consume 50MiB
  firn quota set --default-user --cold-read 100MiB
  firn quota set --user billing --consume default`,
		Args: whose.check,
		PreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			ops, err = rateChanges(cmd)
			return err
		},
	}
	whose.add(cmd)
	for _, rate := range rates {
		cmd.Flags().String(rate.flag, "", rate.usage)
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		if err := c.alterQuota(ctx, whose, ops); err != nil {
			return err
		}
		now, err := c.quotas(ctx)
		maps.DeleteFunc(now, func(e meta.Entity, _ meta.Quota) bool { return e != meta.Entity(whose) })
		switch {
		case err != nil:
			return fmt.Errorf("set the quota, but %w", err)
		case asJSON:
			return now.emit(c.out)
		case len(now) == 0:
			fmt.Fprintln(c.out, "The quota has no limit left, and is gone.")
			return nil
		}
		return now.write(c.out)
	})
}

func rateChanges(cmd *cobra.Command) (ops []kmsg.AlterClientQuotasRequestEntryOp, _ error) {
	for _, rate := range rates {
		flag := cmd.Flags().Lookup(rate.flag)
		if !flag.Changed {
			continue
		}
		text := strings.ToLower(strings.TrimSpace(flag.Value.String()))
		op := kmsg.AlterClientQuotasRequestEntryOp{Key: rate.kind.Key(), Remove: text == "default"}
		switch bytes, err := units.Sizes.Parse(strings.TrimSuffix(text, "/s")); {
		case op.Remove:
		case err != nil:
			return nil, usagef("--%s: %v", rate.flag, err)
		case bytes <= 0:
			return nil, usagef("--%s takes a rate above 0, or 'default' to remove the limit", rate.flag)
		default:
			op.Value = float64(bytes)
		}
		ops = append(ops, op)
	}
	if len(ops) == 0 {
		return nil, usagef("give a limit: --produce, --consume or --cold-read")
	}
	return ops, nil
}
