package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func clusterRemoveCommand() *cobra.Command {
	var id int32
	return brief(&cobra.Command{
		Use:   "remove ID",
		Short: "Forget a broker that is drained and stopped",
		Long: `Forget a broker that is gone for good. It must hold no replica, and be down.
Its disk is not touched, and a broker that starts under that id joins as a new one.

If 'firn restore --keep-disks' waits for that broker, this gives up its disks, and
with them every record that neither the bucket nor another kept disk has.`,
		Example: "  firn cluster remove 3",
		Args: func(cmd *cobra.Command, args []string) error {
			ids, err := parseBrokers(cmd, args)
			if err != nil {
				return err
			}
			if id = ids[0]; len(ids) > 1 {
				return usagef("remove one broker at a time")
			}
			return nil
		},
	}, func(ctx context.Context, c *client, _ []string) error { return removeBroker(ctx, c, id) })
}

func removeBroker(ctx context.Context, c *client, id int32) error {
	s, err := c.survey(ctx, nil)
	if err != nil {
		return err
	}
	done := "Gave up the disks of broker %d. It can join again with empty log dirs.\n"
	if !slices.Contains(s.Kept.Awaited, id) {
		done = "Removed broker %d.\n"
		if err := s.checkRegistered(id); err != nil {
			return err
		}
		if err := s.checkRemovable(id); err != nil {
			return fmt.Errorf("cannot remove broker %d: %w", id, err)
		}
	}
	ask := kmsg.NewPtrUnregisterBrokerRequest()
	ask.BrokerID = id
	answer, err := ask.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	if err := brokerSays(answer.ErrorCode, answer.ErrorMessage); err != nil {
		return fmt.Errorf("cannot remove broker %d: %w", id, err)
	}
	fmt.Fprintf(c.out, done, id)
	return nil
}

// checkRemovable only improves the advice: the cluster makes the same checks.
func (s *survey) checkRemovable(id int32) error {
	held, b := s.HeldBy(id), s.Broker(id)
	switch {
	case len(held) > 0 && b.Live:
		return fmt.Errorf("it is up, and holds a replica of %s\nRun 'firn cluster drain %d', stop the broker, and then remove it", partitionsNamed(held), id)
	case len(held) > 0:
		return fmt.Errorf("it holds a replica of %s\nRun 'firn cluster drain %d' first, which works while the broker is down", partitionsNamed(held), id)
	case b.Stopping || s.Silent[id] != nil:
		return errors.New("it still holds a session\nIf it has just stopped, try again after broker.session.timeout.ms")
	case b.Live:
		return errors.New("it is up\nStop the broker, and then remove it")
	}
	return nil
}
