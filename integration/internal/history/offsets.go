package history

import (
	"cmp"
	"slices"
)

// checkResumption holds a member's first offset to what its group had committed.
func (c *checker) checkResumption(p *Pass) {
	if p.Group == "" || p.From == Unknown {
		return
	}
	asked, delayed, stored := p.From == 0, false, int64(0)
	for _, other := range c.Passes {
		for _, commit := range other.Commits {
			if other.Group != p.Group {
				break
			}
			if commit.Offset == p.From && other != p {
				// One that was given up on may land after any later one.
				asked, delayed = true, delayed || commit.Acked.IsZero()
			}
			if !commit.Acked.IsZero() && commit.Acked.Before(p.Began) {
				stored = max(stored, commit.Offset)
			}
		}
	}
	if !asked {
		c.found(ErrLost, "%s began at offset %d, which its group never committed", p.Reader, p.From)
	}
	// A member that was dropped without knowing may hear from a deposed coordinator.
	// It can commit nothing.
	if member := slices.ContainsFunc(p.Commits, func(c Commit) bool { return !c.Acked.IsZero() }); member && !delayed && p.From < stored {
		c.found(ErrBackwards, "%s began at offset %d, after its group had committed %d", p.Reader, p.From, stored)
	}
}

// checkMarks holds each place to rising, and the log start to the policy. A deposed
// leader may answer after its successor, so epochs come before time.
func (c *checker) checkMarks() {
	last := map[Place]Mark{}
	for _, m := range slices.SortedStableFunc(slices.Values(c.Marks), func(a, b Mark) int { return cmp.Compare(a.Epoch, b.Epoch) }) {
		if was, known := last[m.Place]; known && m.Offset < was.Offset {
			c.found(ErrBackwards, "the %s was %d in epoch %d, and then %d in epoch %d", m.Place, was.Offset, was.Epoch, m.Offset, m.Epoch)
		}
		if last[m.Place] = m; m.Place == Start && m.Offset > 0 && (c.Keep == 0 || m.Sent-m.Offset < c.Keep) {
			c.found(ErrLost, "the log start was %d in epoch %d, when %d records had been sent", m.Offset, m.Epoch, m.Sent)
		}
	}
}
