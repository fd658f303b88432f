package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/broker/internal/status"
)

type consumer struct {
	selection
	untilEnd bool
	group    string
	printer  recordPrinter

	member *membership // nil without a group
}

func consumeCommand() *cobra.Command {
	var r consumer
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one on each line",
		Long: `Print a topic's records, one on each line, and then wait for more.

With --group it shares the topic with that group's other members, commits what it
has printed, and resumes from there. If records are deleted before it has read
them, it fails and says so; it never skips ahead.

With --json each line is an object that holds all of a record, whatever its bytes,
and that 'firn produce --json' sends again as it was.`,
		Example: `  firn consume orders --until-end
  firn consume orders --partition 2 --from 1500 --count 10 --show-keys
  firn consume orders --from -2h --show-timestamps --show-headers
  firn consume orders --from 2026-03-01T08:30 --until-end --json > orders.jsonl
  firn consume orders --from end
  firn consume orders --isolation-level read_committed
  firn consume orders --group billing --count 100`,
		Args: oneTopic,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.printer.check(cmd); err != nil {
				return err
			}
			switch flags := cmd.Flags(); {
			case !flags.Changed("group"):
			case r.group == "":
				return usagef("--group has an empty name")
			case flags.Changed("from"):
				return usagef("a group resumes from its committed offsets, so --group takes no --from; move them with 'firn group reset'")
			case flags.Changed("partition"):
				return usagef("a group assigns the partitions, so --group takes no --partition")
			}
			return atLeastOne(cmd, "count")
		},
	}
	r.offer(cmd)
	cmd.Flags().StringVarP(&r.group, "group", "g", "", "read as a member of the group with this `name`, and commit what is printed")
	cmd.Flags().BoolVarP(&r.untilEnd, "until-end", "e", false, "stop where the topic ends now")
	cmd.Flags().Func("isolation-level", "this `level` is read_committed to leave out aborted and open transactions (default read_uncommitted)", r.setIsolation)
	r.printer.offer(cmd)
	return streaming(cmd, r.run)
}

func (r *consumer) isolation() kgo.IsolationLevel {
	if r.committed {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

func (r *consumer) run(ctx context.Context, c *client, args []string) error {
	locating, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var topic kadm.TopicDetail
	var unread map[int32]bounds
	err := retry(locating, func(err error) bool { return c.failingOver(err) || leaderless(err) }, func() (err error) {
		topic, unread, err = r.locate(locating, c, args[0])
		return err
	})
	if leaderless(err) {
		return fmt.Errorf("%w\nSee 'firn cluster status', or read the other partitions with --partition", err)
	}
	if err != nil || len(unread) == 0 {
		return err
	}
	door := watchDoor()
	kafka, err := c.open(append(r.assignment(topic.Topic, unread),
		kgo.WithHooks(door),
		kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()), // where a group has no commit
		kgo.KeepControlRecords(),                              // a log may end in one
		kgo.FetchIsolationLevel(r.isolation()),
	)...)
	if err != nil {
		return err
	}
	defer kafka.Close()

	f := feed{consumer: r, client: c, fetcher: kafka, door: door, topic: topic, unread: unread}
	if r.printer.attach(c.out) {
		stop, _ := c.showProgress(f.tally.line)
		defer stop()
	}
	if r.member != nil {
		return f.runInGroup(ctx)
	}
	return f.run(ctx)
}

// assignment returns the options that tell a client what to read.
func (r *consumer) assignment(topic string, unread map[int32]bounds) []kgo.Opt {
	if r.member != nil {
		return r.member.options(topic)
	}
	offsets := make(map[int32]kgo.Offset, len(unread))
	for index, b := range unread {
		offsets[index] = kgo.NewOffset().At(b.start)
	}
	return []kgo.Opt{kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets})}
}

// leaderless reports whether a partition has no leader, or one that is too new to answer.
func leaderless(err error) bool {
	return errors.Is(err, kerr.LeaderNotAvailable) || errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.OffsetNotAvailable)
}

// locate returns the offsets from which, and with --until-end up to which, each
// partition is to be read.
func (r *consumer) locate(ctx context.Context, c *client, name string) (kadm.TopicDetail, map[int32]bounds, error) {
	topic, err := c.topic(ctx, name)
	if err != nil {
		return topic, nil, err
	}
	// Before the bounds, or another member could commit beyond them meanwhile.
	if r.group != "" {
		if r.member, err = c.findGroup(ctx, r.group); err != nil {
			return topic, nil, err
		}
	}
	atTime := r.from.lookUp(ctx, c, name)
	held, err := c.bounds(ctx, topic)
	if err != nil {
		return topic, nil, err
	}
	if len(r.partitions) == 0 {
		r.partitions = slices.Sorted(maps.Keys(held))
	}

	readable, err := r.readable(ctx, c, name, held)
	if err != nil {
		return topic, nil, err
	}

	unread := make(map[int32]bounds)
	var open []status.Placement
	for _, index := range r.partitions {
		if err := checkPartition(topic, index); err != nil {
			return topic, nil, err
		}
		b, err := r.begin(partitionID{name, index}, held[index], readable[index], atTime)
		if err != nil {
			return topic, nil, fmt.Errorf("cannot read partition %d of topic %q: %w", index, name, err)
		}
		if !r.untilEnd || b.start < b.end {
			unread[index] = b
		}
		if b.end < held[index].end {
			open = append(open, status.Placement{Topic: name, Index: index})
		}
	}
	if r.untilEnd && len(open) > 0 {
		fmt.Fprintf(c.log, "Stopping before an open transaction in %s.\n", partitionsNamed(open))
	}
	return topic, unread, nil
}

// readable returns the bounds that this consumer can read: with read_committed they
// end at the last stable offset.
func (r *consumer) readable(ctx context.Context, c *client, topic string, held map[int32]bounds) (map[int32]bounds, error) {
	if !r.committed {
		return held, nil
	}
	listed, failure := c.admin.ListCommittedOffsets(ctx, topic)
	readable := make(map[int32]bounds, len(held))
	for index, b := range held {
		stable, ok := listed.Lookup(topic, index)
		if !ok {
			stable.Err = cmp.Or[error](failure, kerr.LeaderNotAvailable)
		}
		readable[index] = bounds{b.start, min(b.end, stable.Offset), cmp.Or(b.err, stable.Err)}
	}
	return readable, ctx.Err()
}

// begin applies --from, or the group's committed offset, to those that are readable. It
// may be any that the partition holds, even one behind an open transaction.
func (r *consumer) begin(p partitionID, held, b bounds, atTime func(int32) (int64, error)) (bounds, error) {
	switch {
	case b.err != nil:
		return b, b.err
	case r.member != nil:
		resumed, err := r.member.resume(p, held)
		return bounds{start: resumed.start, end: b.end}, err
	case r.from.kind == toStart:
	case r.from.kind == toEnd:
		b.start = b.end
	case r.from.kind == toTime:
		first, err := atTime(p.index)
		return bounds{start: max(first, b.start), end: b.end}, err
	case r.from.number < b.start || r.from.number > held.end:
		return b, fmt.Errorf("it has no offset %d; give --from an offset between %d and %d, or choose another --partition", r.from.number, b.start, held.end)
	default:
		b.start = r.from.number
	}
	return b, nil
}
