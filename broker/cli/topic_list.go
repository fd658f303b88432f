package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func topicListCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the topics",
		Args:    noArgs,
	}, listTopics)
}

func listTopics(ctx context.Context, c *client, _ []string) error {
	topics, err := c.topics(ctx)
	if err != nil {
		return err
	}
	if len(topics) == 0 {
		fmt.Fprintln(c.log, noTopics)
		return nil
	}
	configs, err := c.admin.DescribeTopicConfigs(ctx, topics.Names()...)
	if err != nil {
		return err
	}
	policies := make(map[string]policy, len(configs))
	for _, config := range configs {
		if config.Err == nil {
			policies[config.Name] = settingsOf(config).policy()
		}
	}

	moves := c.reassignments(ctx, topics.Sorted()...)
	rows := table{{"TOPIC", "PARTITIONS", "REPLICAS", "TIERING", "RETENTION", "LOCAL RETENTION"}}
	for _, topic := range topics.Sorted() {
		factor := factorsOf(topic, moves).String()
		p, ok := policies[topic.Topic]
		if !ok { // deleted just now, or not ours to see
			rows.add(topic.Topic, decimal(len(topic.Partitions)), factor, "?", "?", "?")
			continue
		}
		local := "-"
		if p.tiering == tieringOn {
			local = p.local.String()
		}
		rows.add(topic.Topic, decimal(len(topic.Partitions)), factor, string(p.tiering), p.total.String(), local)
	}
	return rows.write(c.out)
}
