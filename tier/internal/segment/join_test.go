package segment_test

import (
	"slices"
	"testing"

	"github.com/firn/firn/tier/internal/segment"
)

func TestJoinedAbortsHoldEachTransactionOnce(t *testing.T) {
	abort := func(id, first, marker, stable int64) segment.Abort {
		return segment.Abort{ProducerID: id, First: first, Marker: marker, Stable: stable}
	}
	type aborts = segment.Aborts
	for name, c := range map[string]struct{ first, second, want aborts }{
		"apart": {
			aborts{abort(1, 2, 4, 5)}, aborts{abort(1, 12, 14, 15)}, aborts{abort(1, 2, 4, 5), abort(1, 12, 14, 15)},
		},
		"crossing": {
			aborts{abort(1, 2, 25, 26)}, aborts{abort(2, 11, 12, 2), abort(1, 2, 25, 26)}, aborts{abort(2, 11, 12, 2), abort(1, 2, 25, 26)},
		},
		// The producer's next transaction, at 13, was committed.
		"its marker was lost, and written again": {
			aborts{abort(1, 2, 25, 26)}, aborts{abort(1, 2, 11, 12)}, aborts{abort(1, 2, 11, 12)},
		},
		"the second leader did not see it begin": {
			aborts{abort(1, 2, 18, 19)}, aborts{abort(2, 10, 11, 12), abort(1, 12, 18, 19)}, aborts{abort(2, 10, 11, 2), abort(1, 2, 18, 19)},
		},
		"the second has nothing of it": {
			aborts{abort(1, 2, 25, 26)}, aborts{abort(1, 15, 16, 17)}, aborts{abort(1, 2, 9, 15), abort(1, 15, 16, 17)},
		},
	} {
		first, second := &segment.Meta{End: 10, Aborts: slices.Clone(c.first)}, &segment.Meta{Base: 10, End: 20, Aborts: slices.Clone(c.second)}
		if got := segment.JoinAborts(first, second); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if !slices.Equal(first.Aborts, c.first) || !slices.Equal(second.Aborts, c.second) {
			t.Errorf("%s: the parts have changed", name)
		}
	}
}
