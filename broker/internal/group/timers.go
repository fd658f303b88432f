package group

import (
	"container/heap"
	"time"
)

// timers is a heap of the groups that have a deadline, the earliest first.
type timers []*group

// set moves a group's deadline. Zero takes it out.
func (t *timers) set(g *group, due time.Time) {
	was := g.due
	g.due = due
	switch {
	case due.Equal(was):
	case was.IsZero():
		heap.Push(t, g)
	case due.IsZero():
		heap.Remove(t, g.slot)
	default:
		heap.Fix(t, g.slot)
	}
}

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].due.Before((*t)[j].due) }

func (t *timers) Swap(i, j int) {
	h := *t
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (t *timers) Push(g any) {
	g.(*group).slot = len(*t)
	*t = append(*t, g.(*group))
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	g := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return g
}
