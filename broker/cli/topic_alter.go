package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

type topicAlterer struct {
	partitions   int32 // 0: as it is
	changes      changes
	deleteRemote bool
}

func topicAlterCommand() *cobra.Command {
	t := topicAlterer{changes: changes{}}
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's settings, or add partitions",
		Long:  "Change a topic at once, and print what will now become of its records.\nSettings that are not named stay as they are.\n\n" + unitsHelp,
		Example: `  firn topic alter orders --retention 90d --local-retention default
  firn topic alter orders --partitions 12
  firn topic alter orders --tiering off --delete-remote`,
		Args:    oneTopic,
		PreRunE: t.check,
	}
	cmd.Flags().Int32VarP(&t.partitions, "partitions", "p", 0, "raise the `number` of partitions to this")
	t.changes.addFlags(cmd)
	cmd.Flags().Func("reset", "return the setting with this `key` to its default (repeatable)", func(key string) error {
		return t.changes.put(key, nil)
	})
	cmd.Flags().BoolVar(&t.deleteRemote, "delete-remote", false, "with --tiering off: delete the records that only the bucket holds")
	return brief(cmd, t.run)
}

func (t *topicAlterer) check(cmd *cobra.Command, _ []string) error {
	if err := atLeastOne(cmd, "partitions"); err != nil {
		return err
	}
	if t.deleteRemote {
		if !t.turnsTieringOff() {
			return usagef("--delete-remote goes with --tiering off")
		}
		t.changes[keyDeleteRemote] = new("true")
	}
	// Consent to deletion ends with the change that it was given for.
	if _, named := t.changes[keyDeleteRemote]; !named && cmd.Flags().Changed("tiering") && !t.turnsTieringOff() {
		t.changes[keyDeleteRemote] = nil
	}
	if t.partitions == 0 && len(t.changes) == 0 {
		return usagef("nothing to change; give a flag such as --retention 30d")
	}
	return nil
}

func (t *topicAlterer) turnsTieringOff() bool { return t.changes.sets(keyTiering, "false") }

func (t *topicAlterer) run(ctx context.Context, c *client, args []string) error {
	topic, err := c.topic(ctx, args[0])
	if err != nil {
		return err
	}
	had := int32(len(topic.Partitions))
	if t.partitions != 0 && t.partitions < had {
		return fmt.Errorf("topic %q has %d partitions, and partitions cannot be removed", topic.Topic, had)
	}

	// Settings go first: they are the likelier to be refused, and can be undone.
	if len(t.changes) > 0 {
		if err := t.alterSettings(ctx, c, topic.Topic); err != nil {
			return err
		}
		fmt.Fprintf(c.out, "Changed the settings of topic %s.\n", printable(topic.Topic))
	}
	if t.partitions > had {
		if err := t.addPartitions(ctx, c, topic.Topic); err != nil {
			return err
		}
		fmt.Fprintf(c.out, "Topic %s now has %d partitions, up from %d. New records with a key may go to another partition than old ones did.\n",
			printable(topic.Topic), t.partitions, had)
	} else if t.partitions == had {
		fmt.Fprintf(c.out, "Topic %s already has %s.\n", printable(topic.Topic), count(had, "partition"))
	}

	s, err := c.settings(ctx, topic.Topic)
	if err != nil {
		return err
	}
	fmt.Fprintln(c.out)
	t.changes.noteIdleLimits(c.log, s.policy())
	return s.explain(factorsOf(topic, c.reassignments(ctx, topic))).write(c.out)
}

func (t *topicAlterer) alterSettings(ctx context.Context, c *client, topic string) error {
	if t.turnsTieringOff() && !t.changes.sets(keyDeleteRemote, "true") {
		s, err := c.settings(ctx, topic)
		if err != nil {
			return err
		}
		if s.policy().tiering != tieringOff {
			return fmt.Errorf("turning tiering off deletes the records of topic %q that only the bucket holds\n"+
				"Add --delete-remote to do that, or keep them with --tiering paused", topic)
		}
	}

	var edits []kadm.AlterConfig
	for key, value := range t.changes {
		op := kadm.SetConfig
		if value == nil {
			op = kadm.DeleteConfig
		}
		edits = append(edits, kadm.AlterConfig{Op: op, Name: key, Value: value})
	}
	results, err := c.admin.AlterTopicConfigs(ctx, edits, topic)
	if err != nil {
		return err
	}
	if result, err := results.On(topic, func(r *kadm.AlterConfigsResponse) error { return r.Err }); err != nil {
		return refusal("alter", topic, err, result.ErrMessage)
	}
	return nil
}

func (t *topicAlterer) addPartitions(ctx context.Context, c *client, topic string) error {
	var results kadm.CreatePartitionsResponses
	err := retry(ctx, c.failingOver, func() (err error) {
		results, err = c.admin.UpdatePartitions(ctx, int(t.partitions), topic)
		return err
	})
	if err != nil {
		return err
	}
	if result := results[topic]; result.Err != nil {
		return refusal("add partitions to", topic, result.Err, result.ErrMessage)
	}
	return nil
}
