package segment

import "slices"

// JoinAborts returns the aborts of one segment that takes the place of these neighbours.
//
// A transaction that crosses from one into the next is recorded in both, and two leaders
// may have done that differently: the later one knows where the marker ended up, and the
// earlier one where the transaction began.
func JoinAborts(metas ...*Meta) (joined Aborts) {
	for _, m := range metas {
		crossing := joined.From(m.Base)
		joined = joined.Before(m.Base)
		own := slices.Clone(m.Aborts)
		for _, c := range crossing {
			i := slices.IndexFunc(own, func(a Abort) bool { return a.ProducerID == c.ProducerID })
			if i >= 0 && (own[i].First < m.Base || own[i].Marker == c.Marker) {
				own[i].First = min(own[i].First, c.First)
			} else {
				c.Marker = m.Base - 1 // None of it lies beyond.
				joined = append(joined, c)
			}
		}
		joined = append(joined, own...)
	}
	for i := len(joined) - 2; i >= 0; i-- {
		joined[i].Stable = min(joined[i].Stable, joined[i+1].Stable, joined[i+1].First)
	}
	return joined
}
