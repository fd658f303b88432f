package status

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

func TestWhyAnUploadWaits(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	failed := func(reason string) tier.Fault {
		return tier.Fault{Err: errors.New("put: " + reason), Reason: reason, At: now}
	}
	hung := Fault{"put: hung", now.Add(-time.Second)}
	const stall = "broker 1's uploads are stalled in 1 partition (t-0), and lag by 1m0s; the last failed "
	for name, c := range map[string]struct {
		faults  tier.Faults
		own     tier.Fault
		hang    Fault
		etcd    string
		blocker *Transaction

		state, cause, reason, problem string
	}{
		"its turn":    {state: UploadWaiting, cause: "backlog"},
		"an old hang": {hang: Fault{"put: hung", now.Add(-time.Hour)}, state: UploadWaiting, cause: "backlog"},
		"the limit":   {faults: tier.Faults{Limited: true}, state: UploadWaiting, cause: "rate_limit", reason: "max.bytes.per.second"},
		"a transaction": {
			blocker: &Transaction{7, 40}, hang: hung,
			state: UploadWaiting, cause: "open_transaction", reason: "producer 7 at offset 40",
		},
		"a hang": {
			hang: hung, faults: tier.Faults{Limited: true},
			state: UploadStalled, cause: "stalled", reason: "put: hung", problem: stall + "1s ago: put: hung",
		},
		"a fault of its own": {
			own: failed("denied"), etcd: "down",
			state: UploadStalled, cause: "denied", reason: "put: denied", problem: stall + "0s ago: put: denied",
		},
		"a fault of no known kind": {
			own:   failed("error"),
			state: UploadStalled, cause: "error", reason: "put: error", problem: stall + "0s ago: put: error",
		},
		"one that etcd explains": {
			own: failed("error"), etcd: "down",
			state: UploadStalled, cause: "etcd", reason: "down", problem: stall + "0s ago: etcd cannot be used: down",
		},
		"the bucket": {
			faults: tier.Faults{Bucket: failed("wrong_bucket")}, own: failed("missing"),
			state: UploadStalled, cause: "wrong_bucket", reason: "put: wrong_bucket", problem: "the bucket cannot be used: put: wrong_bucket",
		},
	} {
		p := Partition{Topic: "t", Leader: true, Tiered: true, Pending: Backlog{1, 10, now.Add(-time.Minute)}, Blocker: c.blocker}
		p.Wait = obstaclesOf(c.faults, c.hang, c.etcd, now).wait(p, c.own)
		p.LastError = p.Wait.Fault
		r := Report{Broker: 1, Time: now, Bucket: Bucket{Error: faultOf(c.faults.Bucket.Err, now).Message}, Partitions: []Partition{p}}
		s := Survey{Cluster: Cluster{Partitions: []Placement{{Topic: "t", Leader: 1}}}, Reports: []Report{r}}
		got, problems := s.PartitionStates()[0].Log.Upload, strings.Join(s.TierProblems(true), "\n")
		if got.State != c.state || got.Cause != c.cause || !strings.Contains(got.Reason, c.reason) || (got.Reason == "") != (c.reason == "") || problems != c.problem {
			t.Errorf("%s: got %+v, and the problems %q", name, got, problems)
		}
	}
}

func TestExposedRecordsWaitOnlyOnceTheyAreOverdue(t *testing.T) {
	now := time.Unix(1_700_000_000, 0)
	for overdue, want := range map[bool]Upload{false: {State: UploadDone}, true: {State: UploadWaiting, Bytes: 10, LagSeconds: 60}} {
		p := Partition{Topic: "t", Leader: true, Tiered: true, Exposure: &Exposure{10, now.Add(-time.Minute), overdue}}
		s := Survey{Cluster: Cluster{Partitions: []Placement{{Topic: "t", Leader: 1}}}, Reports: []Report{{Broker: 1, Time: now, Partitions: []Partition{p}}}}
		if log := s.PartitionStates()[0].Log; log.Upload != want || *log.Exposure != (ExposureState{10, 60, overdue}) {
			t.Errorf("got %+v and %+v, want %+v", log.Upload, log.Exposure, want)
		}
	}
}

func TestAnUnreadableObjectIsOneProblem(t *testing.T) {
	s := Survey{Reports: []Report{{Broker: 1, Partitions: []Partition{
		{Topic: "t", Leader: true, LastError: Fault{Message: "read: b is damaged"}, Unreadable: []Unreadable{{"missing", "a is gone"}, {"damaged", "b is damaged"}}},
		{Topic: "t", Index: 1, Leader: true, LastError: Fault{Message: "the disk fails"}},
	}}}}
	const want = `broker 1 cannot read 2 objects of 1 partition (t-0); the first: a is gone
broker 1 has a fault in 1 partition (t-1), last 0s ago: the disk fails`
	if got := strings.Join(s.TierProblems(true), "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := s.TierProblems(false); len(got) != 1 || !strings.Contains(got[0], "cannot read 1 object") {
		t.Errorf("beside a table of last errors, got %q", got)
	}
}

func TestAHangLastsFromTheFirstStallUntilTheStoreAnswers(t *testing.T) {
	var h hang
	var stats store.Stats
	for _, op := range []string{"put", "get", "list"} {
		for _, result := range []string{"ok", "stalled", "error"} {
			stats.Requests = append(stats.Requests, store.RequestCount{Op: op, Result: result})
		}
	}
	for n, step := range []struct{ request, want string }{
		{"put error", ""}, {"get stalled", ""},
		{"put stalled", "put stalled"}, {"get ok", "put stalled"}, {"list ok", "put stalled"}, {"get error", "put stalled"}, {"put ok", ""},
		{"list stalled", "list stalled"}, {"list ok", ""},
		{"list stalled", "list stalled"}, {"put ok", ""},
	} {
		for i, c := range stats.Requests {
			if c.Op+" "+c.Result == step.request {
				if stats.Requests[i].Count++; c.Result != "ok" {
					stats.LastError = step.request
				}
			}
		}
		if h.look(stats); h.fault.Message != step.want {
			t.Errorf("after step %d, %s, the hang is %q", n, step.request, h.fault.Message)
		}
	}
}
