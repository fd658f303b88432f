package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func groupListCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the groups, with their lag",
		Args:    noArgs,
	}, listGroups)
}

func listGroups(ctx context.Context, c *client, _ []string) error {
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
	if len(groups) == 0 {
		fmt.Fprintln(c.log, "There are no groups. A consumer makes one by joining it, as with 'firn consume --group'.")
		return nil
	}
	ends, err := c.highWatermarks(ctx, slices.Collect(maps.Values(groups))...)
	if err != nil {
		return err
	}
	const topicsShown = 3
	rows := table{{"GROUP", "PROTOCOL", "STATE", "MEMBERS", "LAG", "TOPICS"}}
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		g := groups[id]
		rows.add(id, g.protocolInWords(), g.state, decimal(len(g.members)), g.lag(ends, g.partitions()...), cmp.Or(inWords(g.topics(), topicsShown), "-"))
	}
	return rows.write(c.out)
}

func (g *groupReport) protocolInWords() string {
	if g.purpose != "" {
		return g.protocol + " (" + g.purpose + ")"
	}
	return g.protocol
}
