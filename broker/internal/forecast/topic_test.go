package forecast

import (
	"slices"
	"testing"

	"github.com/firn/firn/retention"
)

func deletion(start, end int64) Step {
	return Step{Action: retention.Delete, Start: start, End: end, Bytes: 10 * (end - start), Due: true}
}

func TestLossesAreWhatOnlyTheChangeDeletes(t *testing.T) {
	held := deletion(20, 30)
	held.Hold = retention.HeldUncommitted
	merged := deletion(10, 30)
	merged.Hold = held.Hold
	page := Step{Action: retention.Delete, End: 64, Bytes: 640, Cause: "retention.bytes", Room: 100, Inexact: true}
	roomy := page
	roomy.Room = page.Bytes
	compaction := Step{Action: retention.Compact, End: 20, Due: true}
	further, lingering := compaction, compaction
	further.End, lingering.Hold = 30, retention.HeldForReplica

	for name, c := range map[string]struct{ present, supposed, want []Step }{
		"due anyway":              {[]Step{deletion(0, 20)}, []Step{deletion(0, 20)}, nil},
		"further, held or not":    {[]Step{deletion(0, 10)}, []Step{deletion(0, 20), held}, []Step{merged}},
		"a page that may be over": {nil, []Step{page}, []Step{page}},
		"a page that all fits":    {nil, []Step{roomy}, nil},
		"a first compaction":      {nil, []Step{compaction}, []Step{compaction}},
		"compacted anyway":        {[]Step{compaction}, []Step{compaction}, nil},
		"compacted further":       {[]Step{compaction}, []Step{further}, []Step{further}},
		"only tombstones waited":  {[]Step{lingering}, []Step{compaction}, []Step{compaction}},
	} {
		if got := losses(Replica{Leader: true, Steps: c.supposed}, Replica{Steps: c.present}); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMergeGoesByTheLatestLeaderAndTheFollowerThatLacksMost(t *testing.T) {
	report := func(id int32, hours string, replicas ...Replica) Report {
		return Report{Broker: Broker{ID: id}, Settings: []Setting{{Name: "retention.ms", Value: hours}}, Replicas: replicas}
	}
	losing := func(partition, epoch int32, leader bool, end int64) Replica {
		return Replica{Partition: partition, Epoch: epoch, Leader: leader, Losses: []Step{deletion(0, end)}}
	}
	got := Merge("orders", 3, []Report{
		{Broker: Broker{ID: 4, Error: "silent"}},
		report(1, "1", losing(0, 1, true, 10), losing(1, 1, true, 90), losing(2, 1, true, 90)),
		report(2, "1", losing(0, 1, false, 30), losing(1, 2, true, 10), Replica{Partition: 2, Epoch: 2}),
		report(3, "2", losing(0, 1, false, 20)),
	})
	for index, want := range []Partition{{Leader: 1, Losses: []Step{deletion(0, 30)}}, {Leader: 2, Losses: []Step{deletion(0, 10)}}, {Leader: -1}} {
		if p := got.Partitions[index]; p.Leader != want.Leader || !slices.Equal(p.Losses, want.Losses) {
			t.Errorf("partition %d: got %+v, want %+v", index, p, want)
		}
	}
	if b := got.Brokers; got.Settings[0].Value != "1" || b[2].Settings != nil || len(b[3].Settings) != 1 {
		t.Errorf("only broker 3 has other settings, and the brokers are %+v", b)
	}
}
