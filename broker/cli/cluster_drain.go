package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/balance"
	"github.com/firn/firn/broker/internal/status"
)

// drain is the goal of emptying some brokers.
type drain struct{ leaving []int32 }

func clusterDrainCommand() *cobra.Command {
	var d drain
	return moveCommand(&cobra.Command{
		Use:   "drain ID...",
		Short: "Move every replica off some brokers",
		Long: `Move every replica off the named brokers, which may be up or down, and no other
replica. The brokers that are up get them, evenly and across racks.

` + movesHelp,
		Example: `  firn cluster drain 3 --dry-run
  firn cluster drain 3 --throttle 50MiB`,
		Args: func(cmd *cobra.Command, args []string) (err error) {
			d.leaving, err = parseBrokers(cmd, args)
			return err
		},
	}, &d)
}

func (d *drain) check(_ context.Context, _ *client, s *survey) error {
	for _, id := range d.leaving {
		if err := s.checkRegistered(id); err != nil {
			return err
		}
	}
	return nil
}

func (d *drain) concerns(p status.Placement) bool { return shares(p.Replicas, d.leaving) }
func (*drain) elects(status.Placement) bool       { return true }

func (d *drain) plan(s *survey) ([][]int32, error) {
	partitions, absent := make([]balance.Partition, len(s.Partitions)), s.absent()
	for i, p := range s.Partitions {
		partitions[i] = balance.Partition{Topic: p.Topic, Replicas: p.Target(), Fixed: true}
		if d.concerns(p) {
			partitions[i] = toPlan(p, absent)
		}
	}
	targets, err := balance.Drain(s.brokersToPlan(), partitions, d.leaving)
	if err != nil {
		return nil, fmt.Errorf("cannot drain %s: %w\nStart another broker, or first lower the factor with 'firn cluster rebalance --replication-factor'", brokersNamed(d.leaving), err)
	}
	return targets, nil
}

func (d *drain) conclude(c *client, s *survey) error {
	if left := s.HeldBy(d.leaving...); len(left) > 0 {
		if offline := those(left, status.Placement.Offline); len(offline) > 0 {
			return fmt.Errorf("the drain of %s is not finished: there is no leader to copy %s from\n%s", brokersNamed(d.leaving), partitionsNamed(offline), reviveAdvice(offline))
		}
		return fmt.Errorf("the drain of %s is not finished: %s came there meanwhile\nRun the command again", brokersNamed(d.leaving), partitionsNamed(left))
	}
	for _, id := range d.leaving {
		if s.Broker(id).Live {
			fmt.Fprintf(c.out, "Broker %d holds no replica. Stop it before new topics are placed on it, and then run 'firn cluster remove %[1]d'.\n", id)
		} else {
			fmt.Fprintf(c.out, "Broker %d holds no replica. If it is gone for good, run 'firn cluster remove %[1]d'.\n", id)
		}
	}
	return nil
}
