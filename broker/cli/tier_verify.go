package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/config/units"
)

const (
	// usualGrace is for uploads and rewrites in flight, and for the store's clock.
	usualGrace = 15 * time.Minute
	// progressInterval spaces the lines that stand in for a meter in a log.
	progressInterval = 10 * time.Second
)

func tierVerifyCommand() *cobra.Command {
	var source bucketSource
	var asJSON, deep bool
	grace := time.Duration(-1)
	cmd := &cobra.Command{
		Use:   "verify [TOPIC] [BUCKET]",
		Short: "Check that a bucket holds all that it should, with no broker",
		Long: `Check each partition's newest manifest against its pages, indexes and segments,
and, unless a topic is named, the cluster's description and the groups' offsets.
Report what is missing or damaged, which offsets that costs, and what to do.
It needs no broker and no etcd, only reads, and is safe beside a running cluster.

It reads each segment's index, and checks the segment's size. A flipped bit in a
segment takes --deep, which downloads every one.

The exit status is 1 if anything is missing or damaged, or could not be checked.
Orphans cost only space, and do not count.

` + bucketHelp,
		Example: `  firn tier verify server.properties
  firn tier verify orders s3://my-bucket/firn --deep
  firn tier verify minio://firn --endpoint http://127.0.0.1:9000 --json`,
		Args:              atMostTopicAndBucket,
		ValidArgsFunction: source.completeTopics,
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, where := topicAndBucket(args)
			v, err := newVerifier(cmd, &source, where)
			if err != nil {
				return err
			}
			defer v.close()
			if v.Deep, v.Grace = deep, grace; grace < 0 {
				v.Grace = usualGrace + 2*min(v.settings.Tier.DeleteDelay, math.MaxInt64/4)
			}
			v.Patience = min(v.Grace, v.settings.Store.StallTimeout)
			report, err := v.run(cmd.Context(), cmd.ErrOrStderr(), topic)
			switch {
			case cmd.Context().Err() != nil:
				return errInterrupted
			case err != nil:
				return err
			case asJSON:
				err = emitJSON(cmd.OutOrStdout(), report)
			default:
				err = report.write(cmd.OutOrStdout())
			}
			return errors.Join(err, report.failure())
		},
	}
	source.offer(cmd)
	offerJSON(cmd, &asJSON)
	cmd.Flags().BoolVar(&deep, "deep", false, "download every segment, and check each block and batch")
	cmd.Flags().Func("grace", "take newer objects than this `duration` for work in progress; 0 suits a stopped cluster (default 15m and two delete delays)", func(text string) error {
		ms, err := units.Durations.Parse(text)
		if grace = math.MaxInt64; ms != unlimited && ms < grace.Milliseconds() {
			grace = time.Duration(ms) * time.Millisecond
		}
		return err
	})
	return cmd
}

// showVerified tells of progress until stop is called: on a terminal by a meter, and
// elsewhere by a line now and then. The totals are a listing's, so they are estimates.
func (v *verifier) showVerified(log io.Writer, partitions int, segments, bytes int64) (stop func()) {
	line := func(elapsed time.Duration) string {
		checked, read := v.Segments.Load(), v.Bytes.Load()
		if !v.Deep {
			return fmt.Sprintf("%d%%: %s", min(99, 100*checked/max(1, segments)), count(checked, "segment"))
		}
		return fmt.Sprintf("%d%%: %s, %s, %s/s", min(99, 100*read/max(1, bytes)), count(checked, "segment"), roughSize(read), roughSize(int64(float64(read)/elapsed.Seconds())))
	}
	fmt.Fprintf(log, "Checking %s of %s, %s...\n", count(segments, "segment"), count(partitions, "partition"), roughSize(bytes))
	if stop, shown := (&client{log: log}).showProgress(line); shown {
		return stop
	}
	ctx, cancel := context.WithCancel(context.Background())
	var telling sync.WaitGroup
	telling.Go(func() {
		for began := time.Now(); sleep(ctx, progressInterval) == nil; {
			fmt.Fprintln(log, line(time.Since(began)))
		}
	})
	return func() {
		cancel()
		telling.Wait()
	}
}
