package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/broker/internal/status"
)

func tierStatusCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:   "status [TOPIC...]",
		Short: "Show what is on local disk and what is in the bucket",
		Long: `Show for each partition, as its leader sees it, what is on local disk, what is in
the bucket, how far uploads lag and the last error. A record is in both places
from its upload until its eviction. The lag counts closed segments only.`,
	}, tierStatus)
}

func tierStatus(ctx context.Context, c *client, names []string) error {
	topics, err := c.topics(ctx, names...)
	if err != nil {
		return err
	}
	reports, err := c.reports(ctx, names)
	if len(reports) == 0 {
		return err
	}
	writeStorage(c.out, reports)
	if len(topics) == 0 {
		fmt.Fprintln(c.log, noTopics)
		return err
	}
	fmt.Fprintln(c.out)
	return errors.Join(tierTable(topics, reports).write(c.out), err)
}

// reports asks all brokers at once. It returns the answers that came, together
// with an error for those that did not.
func (c *client) reports(ctx context.Context, topics []string) ([]status.Report, error) {
	brokers, err := c.admin.ListBrokers(ctx)
	if err != nil {
		return nil, err
	}
	reports := make([]status.Report, len(brokers))
	failures := make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { reports[i], failures[i] = c.report(ctx, b.NodeID, topics) })
	}
	asking.Wait()

	var answers []status.Report
	for i, report := range reports {
		if failures[i] != nil {
			failures[i] = fmt.Errorf("no status from broker %d: %w", brokers[i].NodeID, failures[i])
			continue
		}
		answers = append(answers, report)
	}
	return answers, errors.Join(failures...)
}

func (c *client) report(ctx context.Context, id int32, topics []string) (status.Report, error) {
	broker := c.kafka.Broker(int(id))
	// A broker refuses this request from a client that does not name its software.
	ask := kmsg.NewPtrApiVersionsRequest()
	ask.ClientSoftwareName, ask.ClientSoftwareVersion = "firn", "unknown"
	versions, err := ask.RequestWith(ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return status.Report{}, err
	}
	if !kversion.FromApiVersionsResponse(versions).HasKey(status.Key) {
		return status.Report{}, errors.New("it is not a Firn broker")
	}
	answer, err := broker.RetriableRequest(ctx, &status.Request{Topics: topics})
	if err != nil {
		return status.Report{}, err
	}
	response := answer.(*status.Response)
	return response.Report, kerr.ErrorForCode(response.ErrorCode)
}

// writeStorage names the bucket, and says each problem of bucket or disk once,
// however many brokers and partitions share it.
func writeStorage(out io.Writer, reports []status.Report) {
	var lines []string
	for _, r := range reports {
		lines = append(lines, "Bucket: "+r.Bucket.URL)
		if r.Bucket.Error != "" {
			lines = append(lines, "PROBLEM: the bucket cannot be used: "+r.Bucket.Error)
		}
		for _, disk := range r.Disks {
			if disk.Full {
				lines = append(lines, fmt.Sprintf("PROBLEM: broker %d refuses produce requests: the disk of %s has %s free, and a write must leave log.dirs.min.free.bytes",
					r.Broker, disk.Path, roughSize(disk.FreeBytes)))
			}
		}
	}
	for i, line := range lines {
		if slices.Index(lines, line) == i {
			fmt.Fprintln(out, printable(line))
		}
	}
}

func tierTable(topics kadm.TopicDetails, reports []status.Report) table {
	type id struct {
		topic string
		index int32
	}
	led := make(map[id][]string)
	for _, r := range reports {
		for _, p := range r.Partitions {
			if p.Leader {
				led[id{p.Topic, p.Index}] = []string{
					offsetRange(p.Local), extentSize(p.Local), offsetRange(p.Remote), extentSize(p.Remote),
					uploadLag(p, r.Time), lastError(p.LastError, r),
				}
			}
		}
	}

	rows := table{{"TOPIC", "PARTITION", "LOCAL OFFSETS", "LOCAL SIZE", "REMOTE OFFSETS", "REMOTE SIZE", "UPLOAD LAG", "LAST ERROR"}}
	for _, topic := range topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			cells, ok := led[id{topic.Topic, p.Partition}]
			if !ok {
				cells = []string{"?", "?", "?", "?", "?", "no leader answered"}
			}
			rows.add(append([]string{topic.Topic, decimal(p.Partition)}, cells...)...)
		}
	}
	return rows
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

func uploadLag(p status.Partition, now time.Time) string {
	switch {
	case !p.Tiered:
		return "not uploading"
	case p.Pending.Segments == 0:
		return "none"
	}
	return fmt.Sprintf("%s, %s, %s", count(p.Pending.Segments, "segment"), roughSize(p.Pending.Bytes), p.Pending.Lag(now).Round(time.Second))
}

func lastError(fault status.Fault, r status.Report) string {
	if fault.Message == "" {
		return "-"
	}
	if r.Bucket.Error != "" && strings.Contains(fault.Message, r.Bucket.Error) {
		fault.Message = "the bucket's problem, above"
	}
	return fmt.Sprintf("%s ago: %s", max(0, r.Time.Sub(fault.Time)).Round(time.Second), fault.Message)
}

func roughSize(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }
