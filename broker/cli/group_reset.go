package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type groupResetter struct {
	target     target
	topics     []string // empty: those in which the group has committed
	partitions []int32  // empty: all
	dryRun     bool
	json       bool
}

func groupResetCommand() *cobra.Command {
	var r groupResetter
	var shift int64
	cmd := &cobra.Command{
		Use:   "reset GROUP",
		Short: "Move a group's committed offsets",
		Long: `Move the committed offsets of a group that has no members, so that its consumers
read records again or pass them over.`,
		Example: `  firn group reset billing --to start
  firn group reset billing --to -2h --dry-run
  firn group reset billing --to 2026-03-01T08:30 --topic orders
  firn group reset billing --shift 1 --topic orders --partition 2`,
		Args: oneGroup,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("shift") {
				r.target = target{byShift, shift}
			}
			r.topics = slices.Compact(slices.Sorted(slices.Values(r.topics)))
			switch {
			case cmd.Flags().Changed("to") == cmd.Flags().Changed("shift"):
				return usagef("give either --to or --shift, as in '--to start'")
			case cmd.Flags().Changed("topic") && (len(r.topics) == 0 || r.topics[0] == ""):
				return usagef("--topic has an empty name")
			case len(r.partitions) > 0 && len(r.topics) != 1:
				return usagef("--partition goes with one --topic")
			}
			return nil
		},
	}
	cmd.Flags().Func("to", "`where` to go: start, end, an offset, a time, or a duration ago", func(text string) (err error) {
		r.target, err = parseTarget(text, time.Now())
		if errors.Is(err, errSignedOffset) {
			return fmt.Errorf("%w; to move by a number of records, use --shift", err)
		}
		return err
	})
	cmd.Flags().Int64Var(&shift, "shift", 0, "move each committed offset by this `number`; a negative one goes back")
	cmd.Flags().StringSliceVarP(&r.topics, "topic", "t", nil, "reset these `topics` (default: those in which the group has committed)")
	cmd.Flags().FuncP("partition", "p", "reset only the partitions with these `numbers`, as in 0,2", addPartitions(&r.partitions))
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show the new offsets, and change nothing")
	offerJSON(cmd, &r.json)
	return brief(cmd, r.run)
}

// A reset is one partition's part of the plan.
type reset struct {
	partitionID
	to, end int64
}

func (r reset) lag() int64 { return max(0, r.end-r.to) }

func (r *groupResetter) run(ctx context.Context, c *client, args []string) error {
	g, err := c.group(ctx, args[0])
	switch {
	case err != nil:
		return err
	case g == nil && (len(r.topics) == 0 || r.target.kind == byShift):
		return noSuchGroup(args[0])
	case g == nil:
		fmt.Fprintf(c.log, "Group %s does not exist; a reset creates it.\n", printable(args[0]))
		g = &groupReport{id: args[0]}
	case len(g.members) > 0 && !r.dryRun:
		return groupInUse("reset", g.id)
	case len(g.members) > 0:
		fmt.Fprintf(c.log, "The group has %s, and cannot be reset until they have stopped.\n", count(len(g.members), "member"))
	}
	plan, err := r.plan(ctx, c, g)
	if err != nil {
		return err
	}
	verb := "Would reset"
	if !r.dryRun {
		verb = "Reset"
		if err := c.commitResets(ctx, g.id, plan); err != nil {
			return err
		}
	}
	if r.json {
		return emitJSON(c.out, r.planJSON(g, plan))
	}
	fmt.Fprintf(c.out, "%s %s of group %s %s.\n\n", verb, count(len(plan), "partition"), printable(g.id), r.target)
	rows := table{{"TOPIC", "PARTITION", "FROM", "TO", "LAG"}}
	for _, p := range plan {
		rows.add(p.topic, decimal(p.index), offsetOr(g.committed, p.partitionID, "-"), decimal(p.to), decimal(p.lag()))
	}
	return rows.write(c.out)
}

type groupResetJSON struct {
	Group      string      `json:"group"`
	DryRun     bool        `json:"dry_run"`
	Partitions []resetJSON `json:"partitions"`
}

type resetJSON struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"`
	To        int64  `json:"to"`
	Lag       int64  `json:"lag"`
}

func (r *groupResetter) planJSON(g *groupReport, plan []reset) groupResetJSON {
	result := groupResetJSON{Group: g.id, DryRun: r.dryRun}
	for _, p := range plan {
		result.Partitions = append(result.Partitions, resetJSON{p.topic, p.index, entryOrNil(g.committed, p.partitionID), p.to, p.lag()})
	}
	return result
}

// plan finds every new offset before any is committed.
func (r *groupResetter) plan(ctx context.Context, c *client, g *groupReport) (plan []reset, err error) {
	topics := r.topics
	if len(topics) == 0 {
		topics = g.topics()
	}
	for _, name := range topics {
		var resets []reset
		err := retry(ctx, func(err error) bool { return c.failingOver(err) || leaderless(err) }, func() (err error) {
			resets, err = r.planTopic(ctx, c, g, name)
			return err
		})
		if err != nil {
			return nil, err
		}
		plan = append(plan, resets...)
	}
	if len(plan) == 0 {
		return nil, fmt.Errorf("group %q has no committed offset to move; give it some with --to and --topic", g.id)
	}
	return plan, nil
}

func (r *groupResetter) planTopic(ctx context.Context, c *client, g *groupReport, name string) (resets []reset, err error) {
	topic, err := c.topic(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, index := range r.partitions {
		if err := checkPartition(topic, index); err != nil {
			return nil, err
		}
	}
	atTime := r.target.lookUp(ctx, c, name)
	held, err := c.bounds(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, index := range slices.Sorted(maps.Keys(held)) {
		p, b := reset{partitionID: partitionID{name, index}, end: held[index].end}, held[index]
		committed, hasCommitted := g.committed[p.partitionID]
		if len(r.partitions) > 0 && !slices.Contains(r.partitions, index) || r.target.kind == byShift && !hasCommitted {
			continue
		}
		first, err := atTime(index)
		if err = cmp.Or(b.err, err); err == nil {
			p.to, err = r.target.within(b, committed, first)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot reset partition %d of topic %q: %w", index, name, err)
		}
		resets = append(resets, p)
	}
	return resets, nil
}

func (c *client) commitResets(ctx context.Context, id string, plan []reset) error {
	var offsets kadm.Offsets
	for _, p := range plan {
		offsets.AddOffset(p.topic, p.index, p.to, -1)
	}
	err := c.coordinated(ctx, func() error {
		committed, err := c.admin.CommitOffsets(ctx, id, offsets)
		return cmp.Or(err, committed.Error())
	})
	switch {
	case errors.Is(err, kerr.UnknownMemberID):
		return groupInUse("reset", id)
	case err != nil:
		return fmt.Errorf("cannot reset group %q: %w\n'firn group describe' shows whether any offset has moved", id, err)
	}
	return nil
}
