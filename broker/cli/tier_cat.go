package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// errEnough ends a read that has printed --count records.
var errEnough = errors.New("enough records")

// bucketConsumer prints a topic's records straight from a bucket.
type bucketConsumer struct {
	selection
	until   target
	printer recordPrinter

	reader       *tier.ArchiveReader
	decompressor kgo.Decompressor
	tally        throughput // done and total are offsets
}

func tierCatCommand() *cobra.Command {
	var source bucketSource
	r := bucketConsumer{selection: selection{committed: true}, until: target{kind: toEnd}}
	cmd := &cobra.Command{
		Use:   "cat TOPIC [BUCKET]",
		Short: "Print a topic's records straight from a bucket, with no broker",
		Long: `Print what a bucket holds of a topic, one partition after another, as 'firn consume'
would. It needs no broker and no etcd, only reads, and is safe beside a running
cluster. Every block is verified. It stops at one that is damaged or missing, and
never skips ahead. Aborted transactions are left out unless they are asked for.

` + bucketHelp,
		Example: `  firn tier cat orders s3://my-bucket/firn
  firn tier cat orders server.properties --partition 2 --from 1500 --count 10 --show-keys
  firn tier cat orders s3://my-bucket/firn --from 2026-03-01 --until 2026-03-02 --json > orders.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			if topic, _ := topicAndBucket(args); topic == "" {
				return someTopics(cmd, nil)
			}
			return atMostTopicAndBucket(cmd, args)
		},
		ValidArgsFunction: source.completeTopics,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if r.from.kind == r.until.kind && r.from.number > r.until.number {
				return usagef("--until lies before --from")
			}
			return cmp.Or(r.printer.check(cmd), atLeastOne(cmd, "count"))
		},
		RunE: source.readingBucket(r.run),
	}
	cmd.Flags().SortFlags = false
	r.offer(cmd)
	cmd.Flags().Func("until", "`where` to stop in each partition: before this offset, or the first record of this time (default end)", setPlace(&r.until))
	cmd.Flags().Func("isolation-level", "this `level` is read_uncommitted to print aborted transactions too (default read_committed)", r.setIsolation)
	// It always stops at the end, and a line that was written for consume should work.
	cmd.Flags().BoolP("until-end", "e", true, "")
	cmd.Flags().Lookup("until-end").Hidden = true
	r.printer.offer(cmd)
	source.offer(cmd)
	return cmd
}

func (r *bucketConsumer) run(cmd *cobra.Command, c *storedCluster, topic string) error {
	ids, err := r.choose(c, topic)
	if err != nil {
		return err
	}
	logs, damage, err := c.surveyLogs(cmd.Context(), cmd.ErrOrStderr(), ids)
	if err != nil {
		return err
	}
	if len(damage) == 0 && holdingOf(logs...).Segments == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "The bucket holds none of these records: they are not tiered, not yet uploaded, or deleted.")
	}
	for _, l := range logs {
		if at := r.from.number; r.from.kind == toOffset && (at < l.Start || at > l.End) {
			return errors.Join(fmt.Errorf("the bucket has no offset %d of partition %d; give --from an offset between %d and %d, or choose another --partition",
				at, l.ID.Partition, l.Start, l.End), damageError(damage))
		}
		r.tally.total.Add(l.End - l.Start)
	}

	r.reader, r.decompressor = c.Reader, kgo.DefaultDecompressor()
	if r.printer.attach(cmd.OutOrStdout()) {
		stop, _ := (&client{log: cmd.ErrOrStderr()}).showProgress(r.tally.line)
		defer stop()
	}
	for _, l := range logs {
		err := r.printLog(cmd.Context(), l)
		if unwritten := r.printer.out.Flush(); unwritten != nil {
			return unwritten
		}
		if errors.Is(err, errEnough) {
			break
		}
		if err != nil {
			return fmt.Errorf("cannot read partition %d of topic %q: %w", l.ID.Partition, topic, err)
		}
	}
	return damageError(damage)
}

// choose returns the partitions to read, in order.
func (r *bucketConsumer) choose(c *storedCluster, topic string) ([]tier.ID, error) {
	t, err := c.namedTopic(topic)
	if err != nil || len(r.partitions) == 0 {
		return t.Logs(), err
	}
	if last := slices.Max(r.partitions); int(last) >= t.Partitions {
		return nil, noPartition(topic, last, t.Partitions)
	}
	return slices.DeleteFunc(t.Logs(), func(id tier.ID) bool { return !slices.Contains(r.partitions, id.Partition) }), nil
}

func (r *bucketConsumer) printLog(ctx context.Context, l tier.ArchivedLog) (err error) {
	what := tier.ArchiveRead{Aborted: !r.committed}
	if what.From, err = r.locate(ctx, l, r.from); err != nil {
		return err
	}
	if what.To, err = r.locate(ctx, l, r.until); err != nil {
		return err
	}
	r.tally.total.Add(max(0, what.To-what.From) - (l.End - l.Start))
	before := r.tally.done.Load()
	return r.reader.Read(ctx, l, what, func(batch record.Batch) error {
		r.tally.done.Store(before + min(batch.NextOffset(), what.To) - what.From)
		return cmp.Or(r.printBatch(l.ID, batch, what), ctx.Err())
	})
}

// locate returns the offset within l that a target stands for.
func (r *bucketConsumer) locate(ctx context.Context, l tier.ArchivedLog, t target) (int64, error) {
	switch t.kind {
	case toStart:
		return l.Start, nil
	case toOffset:
		return min(max(t.number, l.Start), l.End), nil
	case toTime:
		offset, _, err := r.reader.FindTime(ctx, l, t.number)
		return offset, err
	default:
		return l.End, nil
	}
}

// printBatch decodes with the Kafka client, so that records are printed just as consume prints them.
func (r *bucketConsumer) printBatch(id tier.ID, batch record.Batch, what tier.ArchiveRead) error {
	fetched, _ := kgo.ProcessFetchPartition(
		kgo.ProcessFetchPartitionOpts{Topic: id.Topic, Partition: id.Partition, Offset: what.From, DisableCRCValidation: true},
		&kmsg.FetchResponseTopicPartition{Partition: id.Partition, RecordBatches: batch}, r.decompressor, nil)
	if fetched.Err != nil {
		return fmt.Errorf("the batch at offset %d: %w", batch.BaseOffset(), fetched.Err)
	}
	for _, next := range fetched.Records {
		if next.Offset >= what.To {
			break
		}
		r.printer.print(next)
		if r.tally.add(len(next.Key) + len(next.Value)); r.tally.records.Load() == r.count {
			return errEnough
		}
	}
	_, err := r.printer.out.Write(nil) // It returns the error of an earlier write.
	return err
}
