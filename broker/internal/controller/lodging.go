package controller

import (
	"cmp"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// A lodging is a [meta.Lodging], and what an operator should know of it.
type lodging struct {
	meta.Lodging
	// guessed is set if the log start is only where the best copy's segments begin, and holed
	// if records between the bucket's and that copy's are missing.
	guessed, holed bool
}

// lodge gives a restored partition to the brokers that hold it. It elects none of them: an
// answer about a log holds only for the process that gave it, so a survey does that.
func lodge(tr meta.Transition, copies []heldCopy) lodging {
	// Only the last leader's word counts, as an unclean election may have overturned another's.
	led := slices.MaxFunc(copies, func(a, b heldCopy) int { return cmp.Compare(a.NextEpoch, b.NextEpoch) })
	void := func(c heldCopy) bool { return led.LastEpoch < c.LastEpoch && c.LastEpoch < led.NextEpoch }
	best := slices.MaxFunc(slices.DeleteFunc(slices.Clone(copies), void), func(a, b heldCopy) int {
		return cmp.Or(cmp.Compare(a.LastEpoch, b.LastEpoch), cmp.Compare(a.End, b.End), cmp.Compare(b.Base, a.Base))
	})
	l := lodging{Lodging: meta.Lodging{Transition: tr, Pointer: tr.Base().Pointer, LogStart: tr.Base().LogStart}}
	if best.Pointer != nil {
		l.Pointer = *best.Pointer
	}
	var holders []int32
	for _, c := range copies {
		holders, l.LogStart = append(holders, c.broker), max(l.LogStart, c.Start)
	}
	if best.Base > max(l.LogStart, l.Pointer.End) {
		// To move the log start up there would delete whatever the bucket has below it.
		if l.holed = l.Pointer.End > l.LogStart; !l.holed {
			l.LogStart, l.guessed = best.Base, true
		}
	}

	// The former order of preference stands, and brokers that are missing keep their seats.
	held := func(id int32) bool { return slices.Contains(holders, id) }
	l.Replicas = slices.DeleteFunc(slices.Clone(tr.Former), func(id int32) bool { return !held(id) })
	l.Replicas = append(l.Replicas, slices.DeleteFunc(slices.Clone(holders), func(id int32) bool { return slices.Contains(tr.Former, id) })...)
	switch missing := len(tr.Former) - len(holders); {
	case missing <= 0:
		l.Former = nil
	case slices.ContainsFunc(holders, func(id int32) bool { return !slices.Contains(tr.Former, id) }):
		l.Former = slices.Concat(l.Replicas, slices.DeleteFunc(slices.Clone(tr.Former), held)[:missing])
	}

	for _, id := range l.Replicas {
		// A survey takes a log with a hole for damaged, and would elect a shorter one. Nor does
		// it know of manifests or of leaders that wrote nothing, by which a log of a later epoch may be void.
		c := copies[slices.Index(holders, id)]
		spent := 0 <= c.End && c.End <= l.Pointer.End || void(c)
		if id == best.broker || !l.holed && !spent {
			l.ISR = append(l.ISR, meta.KeptMember(id))
		}
	}
	return l
}
