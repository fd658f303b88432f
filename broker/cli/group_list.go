package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func groupListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the groups, with their lag",
		Example: `  firn group list
  firn group list --json | jq '.groups[] | select(.lag > 1000)'`,
		Args: noArgs,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error { return listGroups(ctx, c, asJSON) })
}

type groupListJSON struct {
	Groups []groupSummaryJSON `json:"groups"`
}

func listGroups(ctx context.Context, c *client, asJSON bool) error {
	var listed kadm.ListedGroups
	err := c.coordinated(ctx, func() (err error) {
		listed, err = c.admin.ListGroups(ctx)
		return err
	})
	if err != nil {
		return err
	}
	groups, err := c.groups(ctx, listed.Groups())
	if err != nil {
		return err
	}
	incomplete := c.checkCoordinators(ctx)
	if len(groups) == 0 && !asJSON {
		if incomplete == nil {
			fmt.Fprintln(c.log, "There are no groups. A consumer makes one by joining it, as with 'firn consume --group'.")
		}
		return incomplete
	}
	ends, err := c.highWatermarks(ctx, slices.Collect(maps.Values(groups))...)
	if err != nil {
		return err
	}
	if asJSON {
		result := groupListJSON{[]groupSummaryJSON{}}
		for _, id := range slices.Sorted(maps.Keys(groups)) {
			result.Groups = append(result.Groups, groups[id].summaryJSON(ends))
		}
		return errors.Join(emitJSON(c.out, result), incomplete)
	}
	const topicsShown = 3
	rows := table{{"GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG", "TOPICS"}}
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		g := groups[id]
		rows.add(id, g.protocolInWords(), g.state, decimal(len(g.members)), g.lag(ends, g.partitions()...), cmp.Or(inWords(g.topics(), topicsShown), "-"))
	}
	return errors.Join(rows.write(c.out), incomplete)
}

// checkCoordinators fails if some groups may have no broker to list them.
func (c *client) checkCoordinators(ctx context.Context) error {
	const topic = "__consumer_offsets"
	topics, err := c.admin.ListTopicsWithInternal(ctx, topic)
	if denied(err) {
		return nil // few users may describe it
	}
	for _, p := range topics[topic].Partitions.Sorted() {
		if p.Leader < 0 {
			return fmt.Errorf("groups may be missing, since partition %d of %s has no leader; see 'firn cluster status'", p.Partition, topic)
		}
	}
	return err
}

func (g *groupReport) protocolInWords() string {
	if g.purpose != "" {
		return g.protocol + " (" + g.purpose + ")"
	}
	return g.protocol
}
