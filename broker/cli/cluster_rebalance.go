package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/balance"
	"github.com/firn/firn/broker/internal/status"
)

// rebalance is the goal of spreading some topics evenly.
type rebalance struct {
	topics []string // empty: all, internal ones too
	factor int16    // 0: as it is
}

func clusterRebalanceCommand() *cobra.Command {
	var r rebalance
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas and leaders, or change a replication factor",
		Long: `Spread each partition across racks, and even out replicas and preferred leaders
over the brokers that are up, by copying as few replicas as will do it. A broker
that is down keeps its replicas; 'firn cluster drain' moves those.

` + movesHelp,
		Example: `  firn cluster rebalance --dry-run
  firn cluster rebalance --replication-factor 3 --throttle 50MiB
  firn cluster rebalance --topic orders,payments`,
		Args:    noArgs,
		PreRunE: r.checkFlags,
	}
	cmd.Flags().StringSliceVarP(&r.topics, "topic", "t", nil, "move only the topics with these `names` (default: all, internal ones too)")
	cmd.Flags().Int16VarP(&r.factor, "replication-factor", "r", 0, "give each partition this `number` of replicas (default: as many as it has)")
	return moveCommand(cmd, &r)
}

func (r *rebalance) checkFlags(cmd *cobra.Command, _ []string) error {
	for i, name := range r.topics {
		r.topics[i] = strings.TrimSpace(name)
	}
	// An empty variable in a script must not come to mean every topic.
	if cmd.Flags().Changed("topic") && (len(r.topics) == 0 || slices.Contains(r.topics, "")) {
		return usagef("--topic has an empty name")
	}
	return atLeastOne(cmd, "replication-factor")
}

func (r *rebalance) check(ctx context.Context, c *client, _ *survey) (err error) {
	if len(r.topics) > 0 {
		_, err = c.topics(ctx, r.topics...)
	}
	return err
}

func (r *rebalance) concerns(p status.Placement) bool {
	return len(r.topics) == 0 || slices.Contains(r.topics, p.Topic)
}

func (r *rebalance) elects(p status.Placement) bool { return r.concerns(p) }

// plan evens the chosen topics out among themselves. Were the others to count,
// an empty broker would get all of a topic that is meant to be spread.
func (r *rebalance) plan(s *survey) ([][]int32, error) {
	var partitions []balance.Partition
	others, absent := make(map[int32]int), s.absent()
	for _, p := range s.Partitions {
		if !r.concerns(p) {
			for _, id := range p.Target() {
				others[id]++
			}
			continue
		}
		planned := toPlan(p, absent)
		// A move could not end with fewer brokers up than the minimum ISR.
		short := len(status.Without(planned.Replicas, absent)) < min(p.MinISR, planned.Factor)
		if r.factor > 0 && int(r.factor) != planned.Factor {
			planned.Factor = int(r.factor)
		} else if short && p.Move == nil {
			planned.Fixed = true
		}
		partitions = append(partitions, planned)
	}
	brokers := s.brokersToPlan()
	for i, b := range brokers {
		brokers[i].Others = others[b.ID]
	}
	planned, err := balance.Rebalance(brokers, partitions)
	if err != nil {
		return nil, fmt.Errorf("cannot rebalance: %w\nStart more brokers, or give a lower --replication-factor; 'firn cluster status' lists them", err)
	}

	targets := make([][]int32, len(s.Partitions))
	for i, p := range s.Partitions {
		if targets[i] = p.Target(); r.concerns(p) {
			targets[i], planned = planned[0], planned[1:]
		}
	}
	return targets, nil
}

func (r *rebalance) conclude(c *client, s *survey) error {
	wanting := those(s.Partitions, func(p status.Placement) bool {
		return r.concerns(p) && p.Offline() && r.factor > 0 && p.Factor() != int(r.factor)
	})
	if len(wanting) > 0 {
		return fmt.Errorf("the replication factor of %s is not changed, for want of a leader\n%s", partitionsNamed(wanting), reviveAdvice(wanting))
	}
	if absent := s.absent(); len(absent) > 0 {
		fmt.Fprintf(c.out, "Replicas and preferred leaders are balanced, but for %s, which cannot take part now.\n", brokersNamed(absent))
	} else {
		fmt.Fprintln(c.out, "Replicas and preferred leaders are balanced.")
	}
	return nil
}
