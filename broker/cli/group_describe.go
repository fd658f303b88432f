package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func groupDescribeCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's members, committed offsets and lag",
		Example: `  firn group describe billing
  firn group describe billing --json | jq .lag`,
		Args: oneGroup,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, args []string) error {
		return describeGroup(ctx, c, args[0], asJSON)
	})
}

func describeGroup(ctx context.Context, c *client, id string, asJSON bool) error {
	g, err := c.group(ctx, id)
	if err != nil {
		return err
	}
	if g == nil {
		return noSuchGroup(id)
	}
	ends, err := c.highWatermarks(ctx, g)
	if err != nil {
		return err
	}
	if asJSON {
		return emitJSON(c.out, g.detailJSON(ends))
	}
	protocol := g.protocolInWords()
	if g.assignor != "" && len(g.members) > 0 {
		protocol += ", with the " + g.assignor + " assignor"
	}
	writeLines(c.out, []string{
		"Group: " + g.id,
		"State: " + g.state + ", with " + count(len(g.members), "member"),
		"Protocol: " + protocol,
		"Coordinator: broker " + decimal(g.coordinator),
		"Lag: " + g.lag(ends, g.partitions()...),
	})
	for _, section := range []table{g.offsetsTable(ends), g.membersTable()} {
		if len(section) < 2 { // only a heading
			continue
		}
		fmt.Fprintln(c.out)
		if err := section.write(c.out); err != nil {
			return err
		}
	}
	return nil
}

func (g *groupReport) offsetsTable(ends highWatermarks) table {
	owners := g.owners()
	rows := table{{"TOPIC", "PARTITION", "COMMITTED", "HIGH WATERMARK", "LAG", "MEMBER"}}
	for _, p := range g.partitions() {
		rows.add(p.topic, decimal(p.index), offsetOr(g.committed, p, "-"), offsetOr(ends, p, "?"), g.lag(ends, p), cmp.Or(owners[p], "-"))
	}
	return rows
}

func offsetOr(offsets map[partitionID]int64, p partitionID, otherwise string) string {
	if offset, ok := offsets[p]; ok {
		return decimal(offset)
	}
	return otherwise
}

func (g *groupReport) membersTable() table {
	rows := table{{"MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"}}
	for _, m := range g.members {
		var partitions int
		m.assigned.Each(func(string, int32) { partitions++ })
		rows.add(m.id, *cmp.Or(m.instance, new("-")), cmp.Or(m.client, "-"), strings.TrimPrefix(m.host, "/"), decimal(partitions))
	}
	return rows
}
