package status

import (
	"strings"
	"testing"
	"time"
)

func TestWhyAnUploadWaits(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	fault := func(message string, age time.Duration) Fault { return Fault{message, now.Add(-age)} }
	for name, c := range map[string]struct {
		change                  func(*Report, *Partition)
		state, reason, problems string
	}{
		"its turn":    {func(*Report, *Partition) {}, UploadWaiting, "", ""},
		"no backlog":  {func(_ *Report, p *Partition) { p.Pending = Backlog{} }, UploadDone, "", ""},
		"not tiered":  {func(_ *Report, p *Partition) { p.Tiered = false }, UploadOff, "", ""},
		"an old slip": {func(r *Report, _ *Partition) { r.Activity.LastFault = fault("slow down", time.Hour) }, UploadWaiting, "", ""},
		"a new slip": {
			func(r *Report, _ *Partition) { r.Activity.LastFault = fault("slow down", time.Second) },
			UploadWaiting, "a request to the store failed 1s ago: slow down", "",
		},
		"a transaction": {
			func(_ *Report, p *Partition) { p.Blocker = &Transaction{7, 40} },
			UploadWaiting, "the transaction of producer 7 at offset 40 is still open", "",
		},
		"a fault of reads": {
			func(_ *Report, p *Partition) { p.LastError = fault("damaged", 0) },
			UploadWaiting, "", "broker 1 has a fault in 1 partition (t-0), last 0s ago: damaged",
		},
		"a fault of its own": {
			func(_ *Report, p *Partition) { p.UploadError, p.LastError = fault("denied", 0), fault("denied", 0) },
			UploadStalled, "denied", "broker 1's uploads are stalled in 1 partition (t-0), and lag by 1m0s; the last failed 0s ago: denied",
		},
		"the bucket": {
			func(r *Report, p *Partition) { r.Bucket.Error, p.UploadError = "gone", fault("put: gone", 0) },
			UploadStalled, "gone", "the bucket cannot be used: gone",
		},
	} {
		r := Report{Broker: 1, Time: now, Partitions: []Partition{{Topic: "t", Leader: true, Tiered: true, Pending: Backlog{1, 10, now.Add(-time.Minute)}}}}
		c.change(&r, &r.Partitions[0])
		s := Survey{Cluster: Cluster{Partitions: []Placement{{Topic: "t", Leader: 1}}}, Reports: []Report{r}}
		got, problems := s.PartitionStates()[0].Log.Upload, strings.Join(s.Problems(), "\n")
		if got.State != c.state || got.Reason != c.reason || problems != c.problems {
			t.Errorf("%s: got %+v, and the problems %q", name, got, problems)
		}
	}
}
