package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/retention"
)

const (
	// patience bounds all of a report's reads of the bucket. What they have not
	// told by then is reported as inexact.
	patience = 5 * time.Second
	readers  = 32
)

// Source is the parts of a running broker that a Report is made from.
type Source struct {
	Settings    *config.Broker // as they are in force
	Replicas    *replica.Manager
	EtcdTrouble error
}

// Report forecasts a topic as though next were its own settings.
func (s Source) Report(ctx context.Context, t *meta.Topic, next map[string]string) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	present, supposed := s.Settings.Topic(t.Config), s.Settings.Topic(next)
	report := Report{
		Broker: s.broker(), Time: time.Now(), Settings: describe(s.Settings, t.Config, next),
		Stricter: stricter(&supposed, &present), Discards: discards(&supposed, &present),
	}

	var reading errgroup.Group
	reading.SetLimit(readers)
	replicas := make([]*Replica, len(t.Partitions))
	for index := range int32(len(t.Partitions)) {
		p, err := s.Replicas.PartitionByID(t.ID, index)
		if err != nil {
			continue // It is not here.
		}
		reading.Go(func() error {
			r := s.replica(p.Forecast(ctx, &supposed, report.Time))
			if report.Stricter {
				r.Losses = losses(r, s.replica(p.Forecast(ctx, &present, report.Time)))
			}
			r.Partition, replicas[index] = index, &r
			return nil
		})
	}
	_ = reading.Wait() // A replica reports its own faults.
	for _, r := range replicas {
		if r != nil {
			report.Replicas = append(report.Replicas, *r)
		}
	}
	return report
}

func (s Source) broker() Broker {
	b := Broker{ID: s.Settings.NodeID, CheckMillis: s.Settings.Retention.CheckInterval.Milliseconds()}
	if s.EtcdTrouble != nil {
		b.EtcdError = s.EtcdTrouble.Error()
	}
	counted := map[uint64]bool{}
	for _, d := range s.Replicas.Disks() {
		if !counted[d.Device] {
			counted[d.Device], b.ShortBytes = true, b.ShortBytes+s.Settings.Retention.Shortage(d)
		}
	}
	return b
}

func (s Source) replica(f replica.Forecast) Replica {
	r := Replica{Epoch: f.Epoch, Leader: f.Leader, Offline: len(f.Local) == 0}
	for _, step := range f.Steps {
		if step.Action != retention.Delete || f.Leader || f.InSync {
			r.Steps = append(r.Steps, s.step(step))
		}
	}
	if errors.Is(f.FoldErr, context.DeadlineExceeded) {
		f.FoldErr = fmt.Errorf("the manifest's pages were not read within %s", patience)
	}
	troubled := func(s Step) bool {
		return s.Inexact || s.Hold == retention.HeldByStore || s.Hold == retention.HeldForManifest
	}
	if err := cmp.Or(f.Err, f.FoldErr); err != nil && (r.Offline || slices.ContainsFunc(r.Steps, troubled)) {
		r.Error = err.Error()
	}
	return r
}

func (s Source) step(in retention.Step) Step {
	out := Step{
		Action: in.Action, Broker: s.Settings.NodeID, Start: in.Base, End: in.End, Bytes: in.Bytes,
		Cause: in.Cause, Due: in.Due, Hold: in.Hold, At: in.At.UTC(), Room: in.Room, Inexact: in.Folded,
	}
	// Producers choose the timestamps, and JSON has four digits for a year.
	if newest := in.Newest.UTC(); newest.Year() <= 9999 {
		out.Newest = newest
	}
	commits := in.Action == retention.Delete || in.Action == retention.Upload
	switch {
	case !in.Due:
	case commits && s.EtcdTrouble != nil && (in.Hold == "" || in.Hold == retention.HeldByStore):
		out.Hold = HeldByEtcd
	case in.Action == retention.Compact && s.Settings.Retention.Cleaner.Threads == 0:
		out.Hold = HeldNoCleaner
	}
	return out
}
