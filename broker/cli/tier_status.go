package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/words"
)

func tierStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [TOPIC...]",
		Short: "Show what is on local disk and what is in the bucket",
		Long: `Show for each partition, as its leader sees it, what is on local disk, what is in
the bucket, what is exposed, how far uploads lag and the last error. A record is
in both places from its upload until its eviction. The exposure is the committed
records that the bucket lacks, and the age of the oldest; it is overdue past
remote.upload.interval.ms. The lag counts closed segments only.

An open transaction that holds back uploads is named below the table. A second
table shows how far compacted topics have been compacted.`,
		Example: `  firn tier status orders
  firn tier status --json | jq '.partitions[] | select(.log.upload.state == "stalled")'`,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, names []string) error { return tierStatus(ctx, c, names, asJSON) })
}

type tierStatusJSON struct {
	Buckets    []string                `json:"buckets"`
	Problems   []string                `json:"problems"`
	Partitions []status.PartitionState `json:"partitions"`
}

func (s *survey) tierJSON(topics kadm.TopicDetails) tierStatusJSON {
	return tierStatusJSON{
		s.Buckets(), s.TierProblems(false),
		slices.DeleteFunc(s.PartitionStates(), func(p status.PartitionState) bool { return !topics.Has(p.Topic) }),
	}
}

func tierStatus(ctx context.Context, c *client, names []string, asJSON bool) error {
	topics, err := c.topics(ctx, names...)
	if err != nil {
		return err
	}
	s, err := c.survey(ctx, names)
	if err != nil {
		return err
	}
	if asJSON {
		return errors.Join(emitJSON(c.out, s.tierJSON(topics)), s.silence())
	}
	writeLines(c.out, slices.Concat(s.buckets(), s.tierProblems()))
	if len(topics) == 0 {
		fmt.Fprintln(c.log, noTopics)
		return s.silence()
	}
	fmt.Fprintln(c.out)
	err = tierTable(topics, s).write(c.out)
	if lines := c.blockerNotes(ctx, s, names); err == nil && len(lines) > 0 {
		fmt.Fprintln(c.out)
		writeLines(c.out, lines)
	}
	if rows := compactionTable(topics, s); err == nil && len(rows) > 1 {
		fmt.Fprintln(c.out)
		err = rows.write(c.out)
	}
	return errors.Join(err, s.silence())
}

func tierTable(topics kadm.TopicDetails, s *survey) table {
	leaders := s.leaders()
	rows := table{{"TOPIC", "PARTITION", "LOCAL OFFSETS", "LOCAL SIZE", "REMOTE OFFSETS", "REMOTE SIZE", "EXPOSURE", "UPLOAD LAG", "LAST ERROR"}}
	for _, topic := range topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			cells := []string{"?", "?", "?", "?", "?", "?", "no leader answered"}
			if l, ok := leaders[partitionID{topic.Topic, p.Partition}]; ok {
				cells = []string{
					offsetRange(l.Local), extentSize(l.Local), offsetRange(l.Remote), extentSize(l.Remote),
					exposure(l.Partition, l.report.Time), uploadLag(l.Partition, l.report.Time), lastError(cmp.Or(l.LastError, l.Wait.Fault), l.report),
				}
			}
			rows.add(append([]string{topic.Topic, decimal(p.Partition)}, cells...)...)
		}
	}
	return rows
}

func compactionTable(topics kadm.TopicDetails, s *survey) table {
	leaders := s.leaders()
	rows := table{{"TOPIC", "PARTITION", "COMPACTED OFFSETS", "TO COMPACT", "NOTE"}}
	for _, topic := range topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			l := leaders[partitionID{topic.Topic, p.Partition}]
			if c := l.Compaction; c != nil {
				rows.add(topic.Topic, decimal(p.Partition), offsetRange(status.Extent{Start: l.LogStart, End: c.End}),
					extentSize(status.Extent{Bytes: c.DirtyBytes}), compactionNote(c))
			}
		}
	}
	return rows
}

func compactionNote(c *status.Compaction) string {
	switch {
	case c.Outdated:
		return "not compacted until every registered broker has been upgraded"
	case c.Tiered:
		return "not compacted while it is in the bucket and uploads are off"
	case c.Lingering && c.InBucket:
		return "in the bucket; tombstones stay until every replica has evicted them"
	case c.InBucket:
		return "in the bucket"
	case c.Lingering:
		return "tombstones stay until every replica has compacted past them"
	}
	return "-"
}

// offsetRange gives the first and the last offset, both inclusive.
func offsetRange(e status.Extent) string {
	if e.Start >= e.End {
		return "-"
	}
	return fmt.Sprintf("%d-%d", e.Start, e.End-1)
}

func extentSize(e status.Extent) string {
	if e.Bytes == 0 {
		return "-"
	}
	if e.Segments == 0 {
		// The size comes from etcd, but the count from a manifest that is yet to be read.
		return roughSize(e.Bytes)
	}
	return roughSize(e.Bytes) + " in " + count(e.Segments, "segment")
}

func exposure(p status.Partition, now time.Time) string {
	e := p.Exposure
	switch {
	case !p.Tiered:
		return "-"
	case e == nil:
		return "?"
	case e.Bytes == 0:
		return "none"
	}
	text := fmt.Sprintf("%s, %s", roughSize(e.Bytes), e.Age(now).Round(time.Second))
	if e.Overdue {
		text += ", overdue"
	}
	return text
}

func uploadLag(p status.Partition, now time.Time) string {
	switch {
	case !p.Tiered:
		return "not uploading"
	case p.Pending.Segments == 0:
		return "none"
	}
	return fmt.Sprintf("%s, %s, %s", count(p.Pending.Segments, "segment"), roughSize(p.Pending.Bytes), p.Pending.Lag(now).Round(time.Second))
}

func lastError(fault status.Fault, r *status.Report) string {
	if fault.Message == "" {
		return "-"
	}
	return r.Recount(fault)
}

func roughSize(bytes int64) string { return words.RoughSize(bytes) }
