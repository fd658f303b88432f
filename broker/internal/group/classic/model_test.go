package classic

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A consumer is an actor that moves by itself, as Kafka's clients do. No two that
// run have the same instance id.
type consumer struct {
	*actor
	sim *simulation
	// view is set from a join's answer until the sync is sent.
	view *Joined
	// holds is nil unless it believes that it has an assignment.
	holds       *share
	pausedUntil time.Time
}

// A share is one member's assignment: the index-th of count parts of a plan.
type share struct{ plan, index, count int }

const shareFormat = "plan %d: %d of %d"

// act takes an answer, or sends the next request.
func (c *consumer) act() {
	switch {
	case c.joinReply != nil:
		c.takeJoin()
	case c.syncReply != nil:
		c.takeSync()
	case c.view != nil:
		c.sendSync()
	case c.holds == nil:
		c.join()
	case c.sim.chance(3):
		err := c.commit()
		c.sim.checkCommit(c, err)
		c.handle(err)
	default:
		c.handle(c.heartbeat())
	}
}

func (c *consumer) takeJoin() {
	j, answered, err := c.joinReply.Take()
	if !answered {
		return
	}
	c.joinReply = nil
	switch {
	case c.sim.losesAnswer():
	case err == nil:
		c.req.MemberID, c.generation, c.view = j.MemberID, j.Generation, &j
	case errors.Is(err, kerr.MemberIDRequired):
		c.req.MemberID = j.MemberID
	default:
		c.handle(err)
	}
}

// sendSync brings a plan that differs from every other, if the consumer leads.
func (c *consumer) sendSync() {
	req := c.syncRequest()
	if !c.view.SkipAssignment {
		c.sim.plans++
		for i, m := range c.view.Members {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
				MemberID: m.MemberID, MemberAssignment: fmt.Appendf(nil, shareFormat, c.sim.plans, i, len(c.view.Members)),
			})
		}
	}
	c.view = nil
	c.send(req)
}

func (c *consumer) takeSync() {
	a, answered, err := c.syncReply.Take()
	if !answered {
		return
	}
	c.syncReply = nil
	switch {
	case c.sim.losesAnswer():
	case err == nil:
		c.holds = &share{}
		if _, err := fmt.Sscanf(string(a.Assignment), shareFormat, &c.holds.plan, &c.holds.index, &c.holds.count); err != nil {
			c.sim.violate(lostShare, "%s got %q in generation %d", c.name, a.Assignment, c.generation)
		}
		c.sim.checkShare(c)
	default:
		c.handle(err)
	}
}

// handle makes the consumer join again after an error.
func (c *consumer) handle(err error) {
	if err != nil {
		c.holds = nil
	}
	if errors.Is(err, kerr.FencedInstanceID) {
		c.sim.violate(wronglyFenced, "%s, in generation %d", c.name, c.generation)
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID) {
		c.req.MemberID = ""
	}
}
