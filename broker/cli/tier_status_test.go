package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/status"
)

func TestTierStatusOfThreeBrokersWithOneBucketProblem(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	bucket := status.Bucket{URL: "s3://logs/firn", Error: "access denied"}
	reports := []status.Report{
		{Broker: 1, Time: now, Bucket: bucket, Partitions: []status.Partition{
			{
				Topic: "orders", Index: 0, Leader: true, Tiered: true,
				Local:     status.Extent{Start: 80, End: 130, Segments: 3, Bytes: 3 << 20},
				Remote:    status.Extent{Start: 0, End: 100, Segments: 5, Bytes: 5 << 20},
				Pending:   status.Backlog{Segments: 1, Bytes: 1 << 20, Since: now.Add(-90 * time.Second)},
				Exposure:  &status.Exposure{Bytes: 3 << 19, Since: now.Add(-2 * time.Minute), Overdue: true},
				LastError: status.Fault{Message: "upload: access denied", Time: now.Add(-2 * time.Second)},
			},
			{Topic: "orders", Index: 2, Local: status.Extent{End: 7, Segments: 1, Bytes: 70}},
		}},
		{Broker: 2, Time: now, Bucket: bucket, Disks: []status.Disk{{Path: "/data", FreeBytes: 1 << 20, Full: true}}, Partitions: []status.Partition{
			{Topic: "orders", Index: 1, Leader: true, Epoch: 1, LastError: status.Fault{Message: "bad\x1b[2J\nnews", Time: now}},
			{Topic: "orders", Index: 0, LastError: status.Fault{Message: "damaged", Time: now}},
		}},
		{Broker: 3, Time: now, Bucket: bucket, Partitions: []status.Partition{
			{Topic: "orders", Index: 1, Leader: true, Tiered: true}, // deposed, and yet to hear of it
		}},
	}
	topics := kadm.TopicDetails{"orders": {Topic: "orders", Partitions: kadm.PartitionDetails{0: {}, 1: {Partition: 1}, 2: {Partition: 2}}}}

	var out strings.Builder
	s := &survey{status.Survey{Reports: reports}}
	writeLines(&out, slices.Concat(s.buckets(), s.tierProblems()))
	if err := tierTable(topics, s).write(&out); err != nil {
		t.Fatal(err)
	}
	const want = `Bucket: s3://logs/firn
PROBLEM: the bucket cannot be used: access denied
PROBLEM: broker 2 refuses produce requests: the disk of /data has 1.0 MiB free, and a write must leave log.dirs.min.free.bytes
PROBLEM: broker 2 has a fault in 1 partition (orders-0), last 0s ago: damaged
TOPIC   PARTITION  LOCAL OFFSETS  LOCAL SIZE             REMOTE OFFSETS  REMOTE SIZE            EXPOSURE                UPLOAD LAG                 LAST ERROR
orders  0          80-129         3.0 MiB in 3 segments  0-99            5.0 MiB in 5 segments  1.5 MiB, 2m0s, overdue  1 segment, 1.0 MiB, 1m30s  2s ago: the bucket's problem, above
orders  1          -              -                      -               -                      -                       not uploading              0s ago: bad\x1b[2J\nnews
orders  2          ?              ?                      ?               ?                      ?                       ?                          no leader answered
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestALeaderThatReportsNoExposureIsNotSaidToHaveNone(t *testing.T) {
	for want, reported := range map[string]*status.Exposure{"?": nil, "none": {}} {
		if got := exposure(status.Partition{Leader: true, Tiered: true, Exposure: reported}, time.Now()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnknownSegmentCountIsLeftOut(t *testing.T) {
	if got := extentSize(status.Extent{End: 3, Bytes: 101}); got != "101 B" {
		t.Errorf("got %q", got)
	}
}
