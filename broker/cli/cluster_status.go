package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/status"
)

// movesShown is how many reassignments the status lists.
const movesShown = 20

func clusterStatusCommand() *cobra.Command {
	toStop, asJSON := int32(-1), false
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the brokers, the controller and what is wrong",
		Long: `Show every registered broker with its leaders and replicas, the reassignments
under way, and each problem with brokers, partitions, etcd or the bucket.

With --safe-to-stop it answers only that question, and exits with 1 if a
partition would go offline or fall under min.insync.replicas.`,
		Example: `  firn cluster status
  firn cluster status --json | jq -r .health
  until firn cluster status --safe-to-stop 2; do sleep 1; done`,
		Args: noArgs,
	}
	cmd.Flags().Func("safe-to-stop", "say whether the broker with this `id` can be stopped now", func(text string) (err error) {
		toStop, err = parseBroker(text)
		return err
	})
	offerJSON(cmd, &asJSON)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if asJSON && toStop >= 0 {
			return usagef("--safe-to-stop answers by its exit status, and takes no --json")
		}
		return nil
	}
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		s, err := c.survey(ctx, nil)
		switch {
		case err != nil:
			return err
		case toStop >= 0:
			return s.safeToStop(c.out, toStop)
		case asJSON:
			return emitJSON(c.out, s.Overview(c.addresses(ctx)))
		}
		return s.writeStatus(c.out, c.addresses(ctx))
	})
}

// addresses says where clients reach each broker, or did when it was up. It
// returns none if no broker says.
func (c *client) addresses(ctx context.Context) map[int32]string {
	addresses := make(map[int32]string)
	_ = c.promptly(ctx, func(ctx context.Context) error {
		ask := kmsg.NewPtrDescribeClusterRequest()
		ask.IncludeFencedBrokers = true
		answer, err := ask.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		for _, b := range answer.Brokers {
			addresses[b.NodeID] = net.JoinHostPort(b.Host, decimal(b.Port))
		}
		return nil
	})
	return addresses
}

func (s *survey) writeStatus(out io.Writer, addresses map[int32]string) error {
	o := s.Overview(addresses)
	controller := "none"
	if s.Controller >= 0 {
		controller = brokersNamed([]int32{s.Controller})
	}
	writeLines(out, slices.Concat([]string{"Cluster: " + s.ID, "Controller: " + controller}, s.buckets(), []string{"Health: " + o.Summary}, flagged(o.Problems), s.notes()))

	for _, section := range []table{brokersTable(o.Brokers), s.movesTable()} {
		if len(section) > 1 {
			fmt.Fprintln(out)
			if err := section.write(out); err != nil {
				return err
			}
		}
	}
	return nil
}

// notes are what is worth knowing and is not wrong.
func (s *survey) notes() []string {
	lines := moveNotes(s.Partitions)
	if s.Throttle > 0 && len(lines) > 0 {
		lines = append(lines, "Throttle: "+formatSize(s.Throttle)+" a second for each broker")
	} else if s.Throttle > 0 {
		lines = append(lines, "Note: nothing is being reassigned, but a throttle of "+formatSize(s.Throttle)+
			" a second is set; a drain or rebalance that was cut short clears its own when it is run again")
	}
	if short := those(s.Partitions, func(p status.Placement) bool { return len(p.Target()) < p.FormerFactor }); len(short) > 0 {
		lines = append(lines, "Note: there are fewer replicas than before the restore of "+partitionsNamed(short)+"; brokers that join are given the rest")
	}
	if single := those(s.Partitions, func(p status.Placement) bool { return len(p.Target()) == 1 }); len(single) > 0 && len(s.Brokers) > 1 {
		lines = append(lines, "Note: there is only one copy of "+partitionsNamed(single)+"; 'firn cluster rebalance --replication-factor' adds more")
	}
	return lines
}

func brokersTable(brokers []status.BrokerState) table {
	rows := table{{"BROKER", "STATE", "ADDRESS", "RACK", "LEADERS", "REPLICAS", "OUT OF SYNC", "LOCAL SIZE"}}
	for _, b := range brokers {
		size := "?"
		if b.LocalBytes != nil {
			size = roughSize(*b.LocalBytes)
		}
		rows.add(decimal(b.ID), b.State, cmp.Or(b.Address, "?"), cmp.Or(b.Rack, "-"), decimal(b.Leaders), decimal(b.Replicas), decimal(b.OutOfSync), size)
	}
	return rows
}

func (s *survey) movesTable() table {
	rows, leaders := table{moveHeading}, s.leaders()
	moves := those(s.Partitions, moving)
	for _, p := range moves[:min(len(moves), movesShown)] {
		rows.add(moveRow(p, p.Move.To, leaders)...)
	}
	return rows
}

// safeToStop fails, with the reasons, if clients would suffer from a broker's stopping.
func (s *survey) safeToStop(out io.Writer, id int32) error {
	if err := s.checkRegistered(id); err != nil {
		return err
	}
	if !s.Broker(id).Live {
		fmt.Fprintf(out, "Broker %d is down already.\n", id)
		return nil
	}
	if reasons := s.reasonsToStay(id); len(reasons) > 0 {
		return errors.New(strings.Join(append([]string{fmt.Sprintf("broker %d is not safe to stop", id)}, reasons...), "\n"))
	}
	fmt.Fprintf(out, "Broker %d is safe to stop: no partition would go offline or fall under %s.\n", id, keyMinISR)
	return nil
}

func (s *survey) reasonsToStay(id int32) (reasons []string) {
	gone := append(s.absent(), id)
	var single, offline, underMin, awaiting []status.Placement
	var lacking []int32
	for _, p := range s.HeldBy(id) {
		switch left := status.Without(p.InSync, gone); {
		case slices.Contains(p.Candidates, id):
			awaiting = append(awaiting, p)
		case !slices.Contains(p.InSync, id) || len(left) >= p.MinISR:
			continue
		case len(p.Replicas) == 1:
			single = append(single, p)
		case len(left) == 0:
			offline = append(offline, p)
		default:
			underMin = append(underMin, p)
		}
		lacking = append(lacking, status.Without(p.Replicas, append(status.Without(p.InSync, gone), id))...)
	}
	for _, harm := range []struct {
		partitions []status.Placement
		words      string
	}{
		{single, "would go offline: there is no other copy. 'firn cluster rebalance --replication-factor' adds more"},
		{offline, "would go offline: no other replica is in sync"},
		{underMin, "would fall under " + keyMinISR + ", and refuse writes with acks=all"},
		{awaiting, "would stay offline: the election of a leader waits for this broker's replica"},
	} {
		if len(harm.partitions) > 0 {
			reasons = append(reasons, partitionsNamed(harm.partitions)+" "+harm.words)
		}
	}
	switch {
	case len(lacking) > 0:
		reasons = append(reasons, "Wait for "+brokersNamed(lacking)+" to be up and in sync")
	case len(underMin) > 0:
		reasons = append(reasons, "Raise their replication factor above "+keyMinISR+", or lower that setting")
	}

	// Only the brokers that stay need etcd: they take over its leaderships, and drop it from ISRs.
	cutOff := slices.ContainsFunc(s.Reports, func(r status.Report) bool { return r.Broker != id && r.Cluster.EtcdError != "" })
	if cutOff && slices.ContainsFunc(s.Partitions, func(p status.Placement) bool { return slices.Contains(p.InSync, id) }) {
		reasons = slices.Concat(reasons, []string{"Without etcd no other broker can take its place"}, s.etcdProblems())
	}
	return reasons
}
