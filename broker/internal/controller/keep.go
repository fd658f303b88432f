package controller

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/words"
)

// awaitedReminder spaces the log's reminders of the brokers that a restore waits for.
const awaitedReminder = 30 * time.Second

// A keepStep is one change towards what the kept disks hold.
type keepStep struct {
	meta.Change
	tell func(*slog.Logger) // once it has committed; nil if it is no news
}

// keepSteps returns what can be done now, and independently, once every kept broker has
// reported: first to the topics, then to the partitions, and last to say that all is done.
// It goes by the image alone, so any controller can carry on where another stopped.
func (pl *Planner) keepSteps() ([]keepStep, error) {
	finds := pl.finds()
	if steps := pl.topicSteps(finds); len(steps) > 0 {
		return steps, nil
	}
	if steps, err := pl.partitionSteps(finds); err != nil || len(steps) > 0 {
		return steps, err
	}
	return []keepStep{{pl.im.Settle(), pl.tellSettled}}, nil
}

func (pl *Planner) topicSteps(finds []*find) (steps []keepStep) {
	for _, f := range finds {
		t, partitions := pl.im.TopicByID(f.id), pl.partitions(f)
		if t != nil {
			if len(t.Partitions) < partitions {
				steps = append(steps, keepStep{Change: pl.im.Adopt(t, partitions, pl.former(t, f))})
			}
			continue
		}
		if old := pl.im.Namesake(f.name); old != nil {
			steps = append(steps, pl.displace(old, f))
			continue
		}
		t = pl.adopted(f)
		steps = append(steps, keepStep{pl.im.Adopt(t, partitions, pl.former(t, f)), func(log *slog.Logger) {
			if !meta.Internal(f.name) {
				log.Warn("adopted a topic that was only on the kept disks. Its settings are lost, and it keeps every record until you give it them again",
					"topic", f.name, "partitions", partitions, "was_compacted", f.compacted())
			}
		}})
	}
	return steps
}

func (pl *Planner) displace(old *meta.Topic, f *find) keepStep {
	deleted := pl.superseded(old, f)
	return keepStep{pl.im.Displace(old, deleted), func(log *slog.Logger) {
		if deleted {
			log.Warn("a topic had been deleted and made again since the bucket's description; the earlier one is deleted", "topic", old.Name, "earlier_id", old.ID)
		} else {
			log.Warn("two topics have had one name, and the one that was written last is restored. The other's directories and objects are "+
				"neither served nor deleted", "topic", old.Name, "other_id", old.ID)
		}
	}}
}

func (pl *Planner) partitionSteps(finds []*find) (steps []keepStep, _ error) {
	var lodgings []meta.Lodging
	var guessed, holed []string
	for _, f := range finds {
		t := pl.im.TopicByID(f.id)
		for i, p := range t.Partitions {
			copies := f.copies[int32(i)]
			if c, found := f.unheld[int32(i)]; found && len(copies) == 0 && p.Pointer.Manifest == "" {
				lodgings = append(lodgings, meta.Lodging{Transition: t.Transition(int32(i)), Pointer: *c.Pointer, LogStart: c.Start})
			}
			if len(copies) == 0 || p.AwaitsKept() {
				continue
			}
			l := lodge(t.Transition(int32(i)), copies)
			if lodgings = append(lodgings, l.Lodging); l.guessed {
				guessed = append(guessed, name(l.Transition))
			} else if l.holed {
				holed = append(holed, name(l.Transition))
			}
		}
	}
	changes, err := pl.im.Lodge(lodgings)
	for _, c := range changes {
		steps = append(steps, keepStep{Change: c})
	}
	if len(steps) > 0 {
		steps[0].tell = func(log *slog.Logger) {
			if len(guessed) > 0 {
				log.Warn("partitions start at their oldest segment on disk, as neither the disks nor the bucket have anything earlier", "partitions", len(guessed), "first", guessed[0])
			}
			if len(holed) > 0 {
				log.Error("partitions lack records between the bucket's and the disks', and serve none until you settle that: see 'firn tier status'",
					"partitions", len(holed), "first", holed[0])
			}
		}
	}
	return steps, err
}

func (pl *Planner) tellSettled(log *slog.Logger) {
	if slices.ContainsFunc(pl.im.Reports(), func(r meta.Report) bool { return r.Era.Compare(pl.im.Described()) > 0 }) {
		log.Warn("the kept disks have seen changes that the bucket's description lacks. Settings, ACLs and quotas are as it has them, " +
			"and a topic that was deleted since is back: make those changes again")
	}
	log.Info("the partitions are placed where the kept disks hold them, and elections begin", "brokers", pl.im.Kept())
}

// keep is the controller's whole job while a restore keeps disks. It returns a timer if it
// has to wait for a broker.
func (ctl *Controller) keep(ctx context.Context, im *meta.Image) (again <-chan time.Time, _ error) {
	if awaited := im.Awaited(); len(awaited) > 0 {
		if !slices.Equal(awaited, ctl.awaited) || time.Since(ctl.reminded) >= awaitedReminder {
			ctl.awaited, ctl.reminded = awaited, time.Now()
			ctl.log.Warn("the restore waits for " + words.Brokers(awaited) + " to start on the kept disks, and no partition has a leader until then; " +
				"if a disk is lost, give it up with 'firn cluster remove ID'")
		}
		return time.After(awaitedReminder), nil
	}
	// Whatever makes a step fail shows in the next image, though it may not move RolesRevision.
	for im.Keeping() && ctl.cluster.Controls(im) {
		steps, err := ctl.planner(im).keepSteps()
		changes := make([]meta.Change, len(steps))
		for i, step := range steps {
			changes[i] = step.Change
		}
		committed, next, failure := ctl.cluster.Attempt(ctx, changes)
		if err = cmp.Or(err, failure); err != nil {
			return nil, err
		}
		for i, step := range steps {
			if committed[i] && step.tell != nil {
				step.tell(ctl.log)
			}
		}
		im = next
	}
	return nil, nil
}
