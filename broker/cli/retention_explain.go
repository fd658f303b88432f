package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/forecast"
)

// mostListed is how many partitions get rows of their own without being asked for.
const mostListed = 8

type retentionExplainer struct {
	amendment
	partitions []int32
	all, json  bool
}

func retentionExplainCommand() *cobra.Command {
	var r retentionExplainer
	cmd := &cobra.Command{
		Use:   "explain TOPIC",
		Short: "Show what will be rolled, uploaded, evicted and deleted, when, and why",
		Long: `Show the settings that decide how long a topic keeps its records, and where each comes
from. Then show what will be rolled, uploaded, evicted, compacted and deleted next, when,
and what holds any of it back. Times assume that nothing more is produced.

With the flags of 'firn topic alter', show all that as it would be after the change, and
what the change would delete at once. Nothing is changed.

` + unitsHelp,
		Example: `  firn retention explain orders
  firn retention explain orders --retention 3d
  firn retention explain orders --partition 7 --json`,
		Args:    oneTopic,
		PreRunE: r.check,
	}
	cmd.Flags().FuncP("partition", "p", "show only the partitions with these `numbers`, as in 0,2, with all their replicas", addPartitions(&r.partitions))
	cmd.Flags().BoolVar(&r.all, "all", false, "give every replica of every partition its own rows")
	offerJSON(cmd, &r.json)
	r.addFlags(cmd)
	return brief(cmd, r.run)
}

func (r *retentionExplainer) check(cmd *cobra.Command, _ []string) error {
	// Looking needs no consent.
	if _, named := r.changes[keyDeleteRemote]; !named && r.turnsTieringOff() {
		r.deleteRemote = true
	}
	return r.settle(cmd)
}

func (r *retentionExplainer) run(ctx context.Context, c *client, args []string) error {
	topic, err := c.topic(ctx, args[0])
	if err != nil {
		return err
	}
	for _, index := range r.partitions {
		if err := checkPartition(topic, index); err != nil {
			return err
		}
	}
	f, err := c.forecast(ctx, topic, r.changes)
	if refused, ok := errors.AsType[brokerError](err); ok && len(r.changes) > 0 {
		return fmt.Errorf("the change would be refused: %w%s", err, flagsFor(refused.message))
	} else if err != nil {
		return refusal("explain", topic.Topic, err, "")
	}
	verdict := r.verdict(f) // A change is made to all the partitions, whichever are shown.
	if len(r.partitions) > 0 {
		f.Partitions = slices.DeleteFunc(f.Partitions, func(p forecast.Partition) bool { return !slices.Contains(r.partitions, p.Index) })
	}
	if r.json {
		err = emitJSON(c.out, f)
	} else {
		err = r.print(c.out, topic, f, verdict)
	}
	return errors.Join(err, gapsIn(f))
}

func (r *retentionExplainer) verdict(f forecast.Topic) []string {
	lines := lossWarnings(f, "The change")
	if len(lines) == 0 && len(r.changes) > 0 {
		return []string{"The change deletes no records at once."}
	}
	return lines
}

func (r *retentionExplainer) print(out io.Writer, topic kadm.TopicDetail, f forecast.Topic, verdict []string) error {
	fmt.Fprintf(out, "Topic %s has %s.", printable(f.Name), count(len(topic.Partitions), "partition"))
	if len(r.changes) > 0 {
		fmt.Fprint(out, " This is how it would be after the change; nothing has been changed.")
	}
	fmt.Fprint(out, "\n\n")
	if err := originsTable(f.Settings).write(out); err != nil {
		return err
	}
	fmt.Fprintln(out)

	asked := r.all || len(r.partitions) > 0
	steps := shownSteps(f, asked)
	rows, notes := stepsTable(steps, f.Time), forecastNotes(f, steps)
	if !asked && len(f.Partitions) > mostListed {
		rows = stepsSummary(steps, f.Time)
		notes = append(notes, "For a partition's own rows, add --partition NUMBER, or --all.")
	}
	if len(steps) == 0 {
		rows = table{{"Nothing is waiting to be rolled, uploaded, evicted or deleted."}}
	}
	if err := rows.write(out); err != nil {
		return err
	}
	for _, lines := range [][]string{notes, verdict} {
		if len(lines) > 0 {
			fmt.Fprintln(out)
			writeLines(out, lines)
		}
	}
	return nil
}

// gapsIn is an error for the brokers and partitions that a forecast lacks, if there are any.
func gapsIn(f forecast.Topic) error {
	var gaps []error
	for _, b := range f.Brokers {
		if b.Error != "" {
			gaps = append(gaps, fmt.Errorf("no forecast from broker %d: %s", b.ID, b.Error))
		}
	}
	if unled := unledPartitions(f); len(unled) > 0 {
		gaps = append(gaps, fmt.Errorf("no forecast from the leader of %s; see 'firn cluster status'", partitionsNumbered(unled)))
	}
	return errors.Join(gaps...)
}

func unledPartitions(f forecast.Topic) (indexes []int32) {
	for _, p := range f.Partitions {
		if p.Leader < 0 {
			indexes = append(indexes, p.Index)
		}
	}
	return indexes
}

// partitionsNumbered gives "partition 1" or "partitions 1, 2, 3 and 40 more".
func partitionsNumbered(indexes []int32) string {
	const shown = 5
	var numbers []string
	for _, index := range slices.Compact(slices.Sorted(slices.Values(indexes))) {
		numbers = append(numbers, decimal(index))
	}
	return plural(len(numbers), "partition ", "partitions ") + inWords(numbers, shown)
}
