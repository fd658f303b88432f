package consumer

import (
	"cmp"
	"testing"
)

func TestWhoMayCommitAndFetch(t *testing.T) {
	const ok, stale, unknown = "<nil>", "STALE_MEMBER_EPOCH", "UNKNOWN_MEMBER_ID"
	r := newRig(t)
	commit := func(id string, epoch, index int32, version int16) string {
		return nameOf(cmp.Or(r.CheckCommit(nil, id, nil, epoch, version), r.CheckCommitOf(id, epoch, r.cluster.topics["a"].ID, index)))
	}
	if got := commit("", -1, 0, 2); got != ok {
		t.Errorf("an outsider's commit to an empty group: %s", got)
	}
	// x has had a0 and a1 since epoch 2, and a2 since 4. It is giving up a3, which came with a2.
	r.pair(join("x", "a"), join("y", "a"))
	r.expect(beat("y", leaveEpoch), "-1")
	r.expect(beat("x", 3), "4 [a0 a1 a2 a3]")
	r.cluster.set("a", 5)
	r.expect(beat("x", 4), "5 [a0 a1 a2 a3 a4]")
	r.expect(join("z", "a"), "6 []")
	r.expect(beat("x", 5), "5 [a0 a1 a2]")
	r.Group = r.load()

	for name, tc := range map[string]struct{ got, want string }{
		"an outsider":                   {commit("", -1, 0, 9), unknown},
		"a member that has left":        {commit("y", 3, 2, 9), unknown},
		"an old request":                {commit("x", 5, 0, 8), "UNSUPPORTED_VERSION"},
		"the present epoch, for any":    {commit("x", 5, 9, 9), ok},
		"a later epoch":                 {commit("x", 6, 0, 9), stale},
		"held ever since":               {commit("x", 2, 0, 9), ok},
		"another's in between":          {commit("x", 2, 2, 9), stale},
		"being given up":                {commit("x", 4, 3, 9), ok},
		"being given up, and got later": {commit("x", 4, 4, 9), stale},
		"not held":                      {commit("z", 5, 0, 9), stale},

		"an outsider's fetch":  {nameOf(r.CheckFetch(nil, -1)), ok},
		"a member's fetch":     {nameOf(r.CheckFetch(new("x"), 5)), ok},
		"an overtaken fetch":   {nameOf(r.CheckFetch(new("x"), 4)), stale},
		"a stranger's fetch":   {nameOf(r.CheckFetch(new("y"), -1)), unknown},
		"an epoch without one": {nameOf(r.CheckFetch(nil, 5)), unknown},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %s, want %s", name, tc.got, tc.want)
		}
	}
}
