package coordinator

import (
	"container/heap"
	"time"
)

// LongAgo is a deadline that has passed.
var LongAgo = time.Unix(1, 0)

// Timer is embedded in what Timers holds.
type Timer struct {
	due  time.Time // zero unless it is in the heap
	slot int       // its place there
}

func (t *Timer) timer() *Timer { return t }

type timed interface{ timer() *Timer }

// Timers holds the parts of a machine that have a deadline.
type Timers[T timed] struct{ heap timerHeap[T] }

// Set moves a deadline. Zero takes it out.
func (ts *Timers[T]) Set(item T, due time.Time) {
	t := item.timer()
	was := t.due
	t.due = due
	switch {
	case due.Equal(was):
	case was.IsZero():
		heap.Push(&ts.heap, item)
	case due.IsZero():
		heap.Remove(&ts.heap, t.slot)
	default:
		heap.Fix(&ts.heap, t.slot)
	}
}

// First returns what is due first and when, which is zero if nothing is.
func (ts *Timers[T]) First() (item T, due time.Time) {
	if len(ts.heap) == 0 {
		return item, due
	}
	return ts.heap[0], ts.heap[0].timer().due
}

type timerHeap[T timed] []T

func (h *timerHeap[T]) Len() int           { return len(*h) }
func (h *timerHeap[T]) Less(i, j int) bool { return (*h)[i].timer().due.Before((*h)[j].timer().due) }

func (h *timerHeap[T]) Swap(i, j int) {
	items := *h
	items[i], items[j] = items[j], items[i]
	items[i].timer().slot, items[j].timer().slot = i, j
}

func (h *timerHeap[T]) Push(item any) {
	item.(T).timer().slot = len(*h)
	*h = append(*h, item.(T))
}

func (h *timerHeap[T]) Pop() any {
	var none T
	last := len(*h) - 1
	item := (*h)[last]
	(*h)[last], *h = none, (*h)[:last]
	return item
}
