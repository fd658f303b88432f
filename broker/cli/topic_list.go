package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func topicListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the topics",
		Example: `  firn topic list
  firn topic list --json | jq -r '.topics[].topic'`,
		Args: noArgs,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error { return listTopics(ctx, c, asJSON) })
}

type topicListJSON struct {
	Topics []topicSummaryJSON `json:"topics"`
}

// topicSummaryJSON is an entry of topic list, and the result of topic create.
type topicSummaryJSON struct {
	Topic             string `json:"topic"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"` // the least of its partitions'
	*limitsJSON              // nil if the settings are unknown
}

// limitsJSON has the limits that apply, and -1 for none.
type limitsJSON struct {
	Tiering    tiering `json:"tiering"`
	Compacted  bool    `json:"compacted"`
	TotalMs    int64   `json:"retention_ms"`
	TotalBytes int64   `json:"retention_bytes"`
	LocalMs    int64   `json:"local_retention_ms"`
	LocalBytes int64   `json:"local_retention_bytes"`
}

func limitsInJSON(p policy) *limitsJSON {
	if p.tiering != tieringOn {
		p.local = p.total
	}
	return &limitsJSON{p.tiering, p.compaction != nil, p.total.age, p.total.size, p.local.age, p.local.size}
}

func listTopics(ctx context.Context, c *client, asJSON bool) error {
	topics, err := c.topics(ctx)
	if err != nil {
		return err
	}
	listed := topicListJSON{[]topicSummaryJSON{}}
	if len(topics) == 0 && asJSON {
		return emitJSON(c.out, listed)
	}
	if len(topics) == 0 {
		fmt.Fprintln(c.log, noTopics)
		return nil
	}
	visible, err := c.visibleSettings(ctx, topics.Names())
	if err != nil {
		return err
	}

	moves := c.reassignments(ctx, topics.Sorted()...)
	rows := table{{"TOPIC", "PARTITIONS", "REPLICAS", "TIERING", "RETENTION", "LOCAL RETENTION"}}
	for _, topic := range topics.Sorted() {
		factor := factorsOf(topic, moves)
		entry, cells := topicSummaryJSON{topic.Topic, len(topic.Partitions), factor.least, nil}, []string{"?", "?", "?"}
		if s, ok := visible[topic.Topic]; ok {
			p := s.policy()
			entry.limitsJSON, cells = limitsInJSON(p), []string{string(p.tiering), p.total.String(), "-"}
			if p.tiering == tieringOn {
				cells[2] = p.local.String()
			}
		}
		listed.Topics = append(listed.Topics, entry)
		rows.add(append([]string{topic.Topic, decimal(entry.Partitions), factor.String()}, cells...)...)
	}
	if asJSON {
		return emitJSON(c.out, listed)
	}
	return rows.write(c.out)
}
