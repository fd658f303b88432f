package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type topicCreator struct {
	partitions int32 // 0: the broker's default
	replicas   int16 // likewise
	changes    changes
	json       bool
}

func topicCreateCommand() *cobra.Command {
	t := topicCreator{changes: changes{}}
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Long:  "Create a topic, and print what will become of its records.\n\n" + unitsHelp,
		Example: `  firn topic create orders --partitions 6 --retention 30d --local-retention 2h --segment-size 128MiB
  firn topic create payments --replication-factor 3 --min-insync-replicas 2
  firn topic create prices --cleanup compact`,
		Args:              oneTopic,
		ValidArgsFunction: cobra.NoFileCompletions, // the name is a new one
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return atLeastOne(cmd, "partitions", "replication-factor")
		},
	}
	cmd.Flags().Int32VarP(&t.partitions, "partitions", "p", 0, "the `number` of partitions (default: the broker's)")
	cmd.Flags().Int16VarP(&t.replicas, "replication-factor", "r", 0, "the `number` of copies of each partition (default: the broker's)")
	t.changes.addFlags(cmd)
	offerJSON(cmd, &t.json)
	return brief(cmd, t.run)
}

func (t *topicCreator) run(ctx context.Context, c *client, args []string) error {
	name := args[0]
	maps.DeleteFunc(t.changes, func(_ string, value *string) bool { return value == nil })
	var created kadm.CreateTopicResponse
	err := retry(ctx, c.failingOver, func() (err error) {
		created, err = c.admin.CreateTopic(ctx, cmp.Or(t.partitions, -1), cmp.Or(t.replicas, -1), t.changes, name)
		return err
	})
	if errors.Is(err, kerr.InvalidReplicationFactor) {
		return fmt.Errorf("%w\nGive a lower --replication-factor, or start more brokers; 'firn cluster status' lists them", refusal("create", name, err, created.ErrMessage))
	}
	if err != nil {
		return refusal("create", name, err, created.ErrMessage)
	}
	if len(created.Configs) == 0 {
		return t.reportUnseen(c, name)
	}
	s, factor := settings(created.Configs), int(created.ReplicationFactor)
	defer t.changes.noteIdleLimits(c.log, s.policy())
	if t.json {
		return emitJSON(c.out, topicSummaryJSON{name, int(created.NumPartitions), factor, limitsInJSON(s.policy())})
	}
	fmt.Fprintf(c.out, "Created topic %s with %s and replication factor %d.\n\n", printable(name), count(created.NumPartitions, "partition"), factor)
	return s.explain(factors{factor, factor}).write(c.out)
}

// reportUnseen is for a user who may create a topic and not see its settings. The
// broker then tells nothing of it.
func (t *topicCreator) reportUnseen(c *client, name string) error {
	fmt.Fprintln(c.log, unseenSettings)
	if t.json {
		return emitJSON(c.out, topicSummaryJSON{name, int(cmp.Or(t.partitions, -1)), int(cmp.Or(t.replicas, -1)), nil})
	}
	_, err := fmt.Fprintf(c.out, "Created topic %s.\n", printable(name))
	return err
}
