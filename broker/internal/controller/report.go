package controller

import (
	"fmt"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// report logs what the controller did in a few lines, however many partitions it was.
func (ctl *Controller) report(committed []meta.Transition) {
	var elected, moved, offline []meta.Transition
	for _, tr := range committed {
		p := tr.Base()
		switch {
		case tr.Leader == meta.NoLeader:
			offline = append(offline, tr)
		case p.Move != nil && tr.Move == nil:
			moved = append(moved, tr)
		case tr.Leader != p.Leader:
			elected = append(elected, tr)
		}
	}
	// A broker alone elects itself at every start, which is no news.
	if slices.ContainsFunc(elected, func(tr meta.Transition) bool { return len(tr.Replicas) > 1 }) {
		ctl.log.Info("elected leaders", "partitions", len(elected))
	}
	if len(moved) > 0 {
		ctl.log.Info("completed reassignments", "partitions", len(moved), "first", name(moved[0]))
	}
	if len(offline) > 0 {
		ctl.log.Warn("partitions have no leader until a broker that was in sync is back",
			"partitions", len(offline), "first", name(offline[0]), "waits_for", holders(&offline[0]))
	}
}

func (ctl *Controller) warnUnclean(tr meta.Transition) {
	base := tr.Topic.Transition(tr.Partition)
	ctl.log.Warn("unclean leader election: acknowledged records may be lost",
		"partition", name(tr), "leader", tr.Leader.ID, "were_in_sync", holders(&base))
}

func name(tr meta.Transition) string { return fmt.Sprintf("%s-%d", tr.Topic.Name, tr.Partition) }
