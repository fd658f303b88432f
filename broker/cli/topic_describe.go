package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type topicDescriber struct{ allConfigs, json bool }

func topicDescribeCommand() *cobra.Command {
	var t topicDescriber
	cmd := &cobra.Command{
		Use:   "describe TOPIC",
		Short: "Show a topic's policy, settings and partitions",
		Example: `  firn topic describe orders --all-configs
  firn topic describe orders --json | jq .settings`,
		Args: oneTopic,
	}
	cmd.Flags().BoolVar(&t.allConfigs, "all-configs", false, "show the settings that are at their defaults too")
	offerJSON(cmd, &t.json)
	return brief(cmd, t.run)
}

func (t *topicDescriber) run(ctx context.Context, c *client, args []string) error {
	topic, err := c.topic(ctx, args[0])
	if err != nil {
		return err
	}
	s, err := c.settings(ctx, topic.Topic)
	if err != nil {
		return err
	}
	offsets, err := c.bounds(ctx, topic)
	if err != nil {
		return err
	}
	moves := c.reassignments(ctx, topic)
	factor, placed := factorsOf(topic, moves), placements(topic, moves, int(s.number(keyMinISR)))
	if t.json {
		return emitJSON(c.out, t.detailJSON(topicSummaryJSON{topic.Topic, len(placed), factor.least, limitsInJSON(s.policy())}, s, placed, offsets))
	}

	fmt.Fprintf(c.out, "Topic %s has %s and replication factor %s.\n", printable(topic.Topic), count(len(topic.Partitions), "partition"), factor)
	for _, section := range []table{s.explain(factor), t.settingsTable(s), partitionsTable(topic, offsets)} {
		if len(section) < 2 { // only a heading
			continue
		}
		fmt.Fprintln(c.out)
		if err := section.write(c.out); err != nil {
			return err
		}
	}
	if lines := append(partitionProblems(placed), moveNotes(placed)...); len(lines) > 0 {
		fmt.Fprintln(c.out)
		writeLines(c.out, lines)
	}
	return nil
}

func (t *topicDescriber) settingsTable(s settings) table {
	rows := table{{"SETTING", "VALUE", "SET BY"}}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		source := "broker"
		switch s[key].Source {
		case kmsg.ConfigSourceDynamicTopicConfig:
			source = "topic"
		case kmsg.ConfigSourceDefaultConfig:
			if !t.allConfigs {
				continue
			}
			source = "default"
		}
		rows.add(key, s.text(key), source)
	}
	return rows
}

func partitionsTable(topic kadm.TopicDetail, offsets map[int32]bounds) table {
	rows := table{{"PARTITION", "LEADER", "REPLICAS", "IN SYNC", "LOG START", "HIGH WATERMARK"}}
	for _, p := range topic.Partitions.Sorted() {
		leader, start, end := "none", "?", "?"
		if p.Leader >= 0 {
			leader = decimal(p.Leader)
		}
		if b := offsets[p.Partition]; b.err == nil {
			start, end = decimal(b.start), decimal(b.end)
		}
		rows.add(decimal(p.Partition), leader, brokerList(p.Replicas), brokerList(p.ISR), start, end)
	}
	return rows
}

func brokerList(ids []int32) string {
	if len(ids) == 0 {
		return "none"
	}
	list := make([]string, len(ids))
	for i, id := range ids {
		list[i] = decimal(id)
	}
	return strings.Join(list, ",")
}
