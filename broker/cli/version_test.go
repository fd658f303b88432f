package cli

import (
	"cmp"
	"runtime/debug"
	"testing"
)

func TestTheCommitIsReadFromAPseudoVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v0.0.0-20260301083000-0123456789ab":        "0123456789ab",
		"v1.2.4-0.20260301083000-0123456789ab":      "0123456789ab",
		"v1.2.3-rc.1.0.20260301083000-0123456789ab": "0123456789ab",
		"v1.2.3":  "none",
		"(devel)": "none",
	} {
		b := buildOf(&debug.BuildInfo{Main: debug.Module{Version: version}})
		if got := *cmp.Or(b.Commit, new("none")); got != want || b.Version != version {
			t.Errorf("%s gave %s, of commit %s", version, b.Version, got)
		}
	}
}
