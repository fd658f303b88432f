package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier"
)

// oldestAtOnce bounds the blocks that are downloaded to date the partitions' first records.
const oldestAtOnce = 32

// bucketListing is what 'tier ls' prints.
type bucketListing struct {
	Bucket     string        `json:"bucket"`
	Cluster    string        `json:"cluster_id"`
	Generation int32         `json:"generation"`
	Topics     []listedTopic `json:"topics"`
	Problems   []string      `json:"problems"`
}

type listedTopic struct {
	Topic      string `json:"topic"`
	ID         string `json:"id"`
	Partitions int    `json:"partitions"`
	holding
	States []listedPartition `json:"partition_states,omitzero"` // only for a topic that is named
}

type listedPartition struct {
	Partition int32  `json:"partition"`
	Start     int64  `json:"log_start"`
	End       int64  `json:"tiered_end"`
	Oldest    *int64 `json:"oldest_timestamp"`
	holding
}

// holding is how much the bucket has of a topic or a partition.
type holding struct {
	Segments int    `json:"segments"`
	Bytes    int64  `json:"bytes"`
	Newest   *int64 `json:"newest_timestamp"`
}

func holdingOf(logs ...tier.ArchivedLog) (h holding) {
	newest := int64(-1)
	for _, l := range logs {
		h.Segments, h.Bytes, newest = h.Segments+l.Segments, h.Bytes+l.Pointer.Bytes, max(newest, l.Newest)
	}
	h.Newest = knownTime(newest)
	return h
}

func knownTime(timestamp int64) *int64 {
	if timestamp < 0 {
		return nil
	}
	return &timestamp
}

func timeCell(timestamp *int64) string {
	if timestamp == nil {
		return "-"
	}
	return time.UnixMilli(*timestamp).Format(timestampLayout)
}

func tierLsCommand() *cobra.Command {
	var source bucketSource
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls [TOPIC] [BUCKET]",
		Short: "List the topics in a bucket, or a topic's partitions, with no broker",
		Long: `List the topics in a bucket with what it holds of each or, for one topic, each
partition's offsets, times and size. It needs no broker and no etcd, only reads,
and is safe beside a running cluster.

` + bucketHelp,
		Example: `  firn tier ls s3://my-bucket/firn
  firn tier ls orders server.properties
  firn tier ls minio://firn --endpoint http://127.0.0.1:9000 --json`,
		Args:              atMostTopicAndBucket,
		ValidArgsFunction: source.completeTopics,
		RunE: source.readingBucket(func(cmd *cobra.Command, c *storedCluster, topic string) error {
			listing, err := listBucket(cmd.Context(), cmd.ErrOrStderr(), c, topic)
			switch {
			case err != nil:
			case asJSON:
				err = emitJSON(cmd.OutOrStdout(), listing)
			default:
				err = listing.write(cmd.OutOrStdout(), topic != "")
			}
			if err != nil {
				return err
			}
			return damageError(listing.Problems)
		}),
	}
	source.offer(cmd)
	offerJSON(cmd, &asJSON)
	return cmd
}

// listBucket lists all topics, unless one is named.
func listBucket(ctx context.Context, log io.Writer, c *storedCluster, named string) (bucketListing, error) {
	listing := bucketListing{c.bucket.String(), c.Description.ClusterID, c.Generation(), []listedTopic{}, []string{}}
	names := c.topicNames()
	if named != "" {
		names = []string{named}
	}
	var ids []tier.ID
	for _, name := range names {
		t, err := c.namedTopic(name)
		if err != nil {
			return listing, err
		}
		listing.Topics = append(listing.Topics, listedTopic{Topic: t.Name, ID: t.ID.String(), Partitions: t.Partitions})
		ids = append(ids, t.Logs()...)
	}
	logs, damage, err := c.surveyLogs(ctx, log, ids)
	if err != nil {
		return listing, err
	}
	listing.Problems = append(listing.Problems, damage...)
	for i, rest := 0, logs; i < len(listing.Topics); i++ {
		t := &listing.Topics[i]
		t.holding, rest = holdingOf(rest[:t.Partitions]...), rest[t.Partitions:]
	}
	if named != "" {
		listing.Topics[0].States, damage = listPartitions(ctx, c.Reader, logs)
		listing.Problems = append(listing.Problems, damage...)
	}
	return listing, ctx.Err()
}

// listPartitions reads each partition's first record for its time, which no manifest has.
func listPartitions(ctx context.Context, r *tier.ArchiveReader, logs []tier.ArchivedLog) (listed []listedPartition, problems []string) {
	listed, failures := make([]listedPartition, len(logs)), make([]error, len(logs))
	var group errgroup.Group
	group.SetLimit(oldestAtOnce)
	for i, l := range logs {
		group.Go(func() error {
			var oldest int64
			_, oldest, failures[i] = r.FindTime(ctx, l, 0)
			listed[i] = listedPartition{l.ID.Partition, l.Start, l.End, knownTime(oldest), holdingOf(l)}
			return nil
		})
	}
	_ = group.Wait() // Each has its own place in failures.
	for i, err := range failures {
		if err != nil {
			problems = append(problems, fmt.Sprintf("cannot read the first record of %s: %v", logs[i].ID, err))
		}
	}
	return listed, problems
}

func (l bucketListing) write(out io.Writer, partitions bool) error {
	writeLines(out, []string{"Bucket:  " + l.Bucket, fmt.Sprintf("Cluster: %s, generation %d", l.Cluster, l.Generation)})
	if partitions {
		return l.Topics[0].write(out)
	}
	if fmt.Fprintln(out); len(l.Topics) == 0 {
		_, err := fmt.Fprintln(out, "It has no topics.")
		return err
	}
	rows := table{{"TOPIC", "PARTITIONS", "SEGMENTS", "SIZE", "NEWEST"}}
	for _, t := range l.Topics {
		rows.add(t.Topic, decimal(t.Partitions), decimal(t.Segments), roughSize(t.Bytes), timeCell(t.Newest))
	}
	return rows.write(out)
}

func (t listedTopic) write(out io.Writer) error {
	writeLines(out, []string{fmt.Sprintf("Topic:   %s, id %s", t.Topic, t.ID), ""})
	rows := table{{"PARTITION", "LOG START", "TIERED END", "SEGMENTS", "SIZE", "OLDEST", "NEWEST"}}
	for _, p := range t.States {
		rows.add(decimal(p.Partition), decimal(p.Start), decimal(p.End), decimal(p.Segments), roughSize(p.Bytes), timeCell(p.Oldest), timeCell(p.Newest))
	}
	return rows.write(out)
}
