package assign

// A queue is a heap of a pool's members: the lowest rank first, then the lowest place.
type queue []entry

type entry struct{ rank, place int }

func (e entry) before(other entry) bool {
	return e.rank < other.rank || e.rank == other.rank && e.place < other.place
}

func (q queue) order() {
	for i := len(q)/2 - 1; i >= 0; i-- {
		q.sink(i)
	}
}

func (q queue) raiseFirst() {
	q[0].rank++
	q.sink(0)
}

func (q *queue) dropFirst() {
	last := len(*q) - 1
	(*q)[0] = (*q)[last]
	*q = (*q)[:last]
	q.sink(0)
}

func (q queue) sink(i int) {
	for child := 2*i + 1; child < len(q); i, child = child, 2*child+1 {
		if child+1 < len(q) && q[child+1].before(q[child]) {
			child++
		}
		if !q[child].before(q[i]) {
			return
		}
		q[i], q[child] = q[child], q[i]
	}
}
