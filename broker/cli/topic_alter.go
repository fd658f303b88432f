package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

type topicAlterer struct {
	amendment
	partitions int32 // 0: as it is
	yes        bool
}

func topicAlterCommand() *cobra.Command {
	var t topicAlterer
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's settings, or add partitions",
		Long: `Change a topic at once, and print what will now become of its records.
Settings that are not named stay as they are.

If the change deletes records at once, it says which. At a terminal it then asks
whether to go on; elsewhere it goes on. To look without changing anything, give the
same flags to 'firn retention explain'.

` + unitsHelp,
		Example: `  firn topic alter orders --retention 90d --local-retention default
  firn topic alter orders --partitions 12
  firn topic alter orders --tiering off --delete-remote`,
		Args:    oneTopic,
		PreRunE: t.check,
	}
	cmd.Flags().Int32VarP(&t.partitions, "partitions", "p", 0, "raise the `number` of partitions to this")
	t.addFlags(cmd)
	cmd.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask before a change that deletes records at once")
	return streaming(cmd, t.run)
}

func (t *topicAlterer) check(cmd *cobra.Command, _ []string) error {
	if err := cmp.Or(atLeastOne(cmd, "partitions"), t.settle(cmd)); err != nil {
		return err
	}
	if t.partitions == 0 && len(t.changes) == 0 {
		return usagef("nothing to change; give a flag such as --retention 30d")
	}
	return nil
}

// run gives each stage the whole timeout, so that neither a slow forecast nor a slow
// answer leaves the change too little.
func (t *topicAlterer) run(ctx context.Context, c *client, args []string) error {
	topic, err := t.examine(ctx, c, args[0])
	if err == nil {
		err = t.obtainConsent(ctx, c, topic)
	}
	if err != nil {
		return err
	}
	return t.alter(ctx, c, topic)
}

// examine finds the topic, and refuses what is wrong whatever the user would answer.
func (t *topicAlterer) examine(ctx context.Context, c *client, name string) (kadm.TopicDetail, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	topic, err := c.topic(ctx, name)
	if err != nil {
		return topic, err
	}
	if had := int32(len(topic.Partitions)); t.partitions != 0 && t.partitions < had {
		return topic, fmt.Errorf("topic %q has %d partitions, and partitions cannot be removed", name, had)
	}
	if !t.turnsTieringOff() || t.changes.sets(keyDeleteRemote, "true") {
		return topic, nil
	}
	s, err := c.settings(ctx, name)
	// The broker says why a topic that stays compacted cannot.
	if _, recleans := t.changes[keyCleanup]; err == nil && s.policy().tiering != tieringOff && (s.policy().compaction == nil || recleans) {
		err = fmt.Errorf("turning tiering off deletes the records of topic %q that only the bucket holds\n"+
			"Add --delete-remote to do that, or keep them with --tiering paused", name)
	}
	return topic, err
}

func (t *topicAlterer) alter(ctx context.Context, c *client, topic kadm.TopicDetail) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	had := int32(len(topic.Partitions))

	// Settings go first: they are the likelier to be refused.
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
	if denied(err) {
		fmt.Fprintln(c.log, unseenSettings)
		return nil
	} else if err != nil {
		return err
	}
	fmt.Fprintln(c.out)
	t.changes.noteIdleLimits(c.log, s.policy())
	return s.explain(factorsOf(topic, c.reassignments(ctx, topic))).write(c.out)
}

func (t *topicAlterer) alterSettings(ctx context.Context, c *client, topic string) error {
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
