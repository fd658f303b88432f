package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

const (
	// surveyPatience is how long a broker has to answer, and so how long an
	// unclean election waits for one that has only just registered.
	surveyPatience = 5 * time.Second
	// surveyPause is the first between two tries.
	surveyPause = 50 * time.Millisecond
)

// recoverLoop holds the elections that need a survey, apart from the others,
// which must not wait for a broker's answer.
func (ctl *Controller) recoverLoop(ctx context.Context) {
	var again <-chan time.Time
	for pause, warned := surveyPause, false; ; {
		select {
		case <-ctl.leaderless:
		case <-again:
		case <-ctx.Done():
			return
		}
		waiting, err := ctl.recover(ctx)
		if !ctl.failed(ctx, err) && len(waiting) == 0 {
			again, pause, warned = nil, surveyPause, false
			continue
		}
		if len(waiting) > 0 && pause == retryPause && !warned {
			warned = true
			ctl.log.Warn("partitions have no leader until brokers can tell where their logs end: see those brokers' logs",
				"partitions", len(waiting), "first", name(waiting[0].Transition), "asked", waiting[0].Asked)
		}
		again, pause = time.After(pause), min(2*pause, retryPause)
	}
}

// recover holds one survey, and returns the elections that need another.
func (ctl *Controller) recover(ctx context.Context) (waiting []Recovery, err error) {
	// The elections are planned on an image from before the survey, and so hold
	// only if no leader can have changed a log since it was measured.
	im := ctl.cluster.Image()
	if !ctl.cluster.Controls(im) {
		return nil, nil
	}
	pl := ctl.planner(im)
	recoveries := pl.Recoveries()
	if len(recoveries) == 0 {
		return nil, nil
	}
	if ctl.cluster.Doubt() > 0 && slices.ContainsFunc(recoveries, func(r Recovery) bool { return r.unclean }) {
		return recoveries, nil // a better log may be about to return
	}
	ends := ctl.survey(ctx, im, recoveries)
	var elections []meta.Transition
	unclean := map[meta.PartitionID]bool{}
	for _, r := range recoveries {
		if tr, lossy := pl.Conclude(r, ends); tr != nil {
			elections, unclean[r.ID()] = append(elections, *tr), lossy
		}
	}
	committed, err := ctl.cluster.Control(ctx, im, elections)
	ctl.report(committed)
	elected := map[meta.PartitionID]bool{}
	for _, tr := range committed {
		if elected[tr.ID()] = true; unclean[tr.ID()] {
			ctl.warnUnclean(tr)
		}
	}
	return slices.DeleteFunc(recoveries, func(r Recovery) bool { return elected[r.ID()] }), err
}

// survey asks all the brokers at once that the recoveries choose among.
func (ctl *Controller) survey(ctx context.Context, im *meta.Image, recoveries []Recovery) LogEnds {
	topics := map[int32]map[meta.TopicID]bool{}
	for _, r := range recoveries {
		if !r.NeedsSurvey() {
			continue
		}
		for _, id := range r.Asked {
			if topics[id] == nil {
				topics[id] = map[meta.TopicID]bool{}
			}
			topics[id][r.Topic.ID] = true
		}
	}
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
		ends   = LogEnds{}
	)
	for id, set := range topics {
		asking.Go(func() {
			answer := ctl.ask(ctx, im.Broker(id), slices.Collect(maps.Keys(set)))
			mu.Lock()
			defer mu.Unlock()
			ends[id] = answer
		})
	}
	asking.Wait()
	return ends
}

// ask returns b's answer, or nil if its process ends or patience does.
func (ctl *Controller) ask(ctx context.Context, b *meta.Broker, topics []meta.TopicID) map[meta.PartitionID]meta.LogEnd {
	patient, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	for {
		answer, err := ctl.cfg.Survey(patient, b, topics)
		if err == nil {
			return answer
		}
		select {
		case <-time.After(surveyPause):
		case <-patient.Done():
			if ctx.Err() == nil {
				ctl.log.Warn("a broker does not say where its logs end, which an election needs to know", "broker", b.ID, "error", err)
			}
			return nil
		}
		if now := ctl.cluster.Image().Broker(b.ID); !now.Active() || now.Start != b.Start {
			return nil
		}
	}
}
