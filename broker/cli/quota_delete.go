package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

func quotaDeleteCommand() *cobra.Command {
	var whose entityFlags
	cmd := &cobra.Command{
		Use:     "delete",
		Short:   "Remove all the limits of one quota",
		Example: "  firn quota delete --user billing",
		Args:    whose.check,
	}
	whose.add(cmd)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		all, err := c.quotas(ctx)
		if err != nil {
			return err
		}
		var ops []kmsg.AlterClientQuotasRequestEntryOp
		for key := range all[meta.Entity(whose)] {
			ops = append(ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: true})
		}
		if len(ops) == 0 {
			return errors.New("there is no such quota; see 'firn quota list'")
		}
		if err := c.alterQuota(ctx, whose, ops); err != nil {
			return err
		}
		fmt.Fprintln(c.out, "Deleted the quota.")
		return nil
	})
}
