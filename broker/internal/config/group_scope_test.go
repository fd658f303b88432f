package config

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestAGroupsOwnTiming(t *testing.T) {
	b := load(t, "group.consumer.min.session.timeout.ms=6000")
	timing := func(b *Broker, own map[string]string) [2]time.Duration {
		g := b.Group(own)
		return [2]time.Duration{g.Session / time.Second, g.Heartbeat / time.Second}
	}
	own, err := b.AlterGroup(pairs(groupHeartbeat+"=9000"), edits(groupSession+"=06000 -"+groupHeartbeat+" -unknown"))
	equal(t, err, nil)
	equal(t, own, pairs(groupSession+"=6000"))
	equal(t, timing(b, nil), [2]time.Duration{45, 5})
	equal(t, timing(b, own), [2]time.Duration{6, 5})
	equal(t, summaries(b.DescribeGroup(own)), map[string]string{
		groupSession:    "6000 from group: group:" + groupSession + "=6000 default:group." + groupSession + "=45000",
		groupHeartbeat:  "5000 from default: default:group." + groupHeartbeat + "=5000",
		groupAssignment: "1000 from default: default:group." + groupAssignment + "=1000",
	})
	live := b.With(Live{Cluster: pairs("group." + groupAssignment + "=7")})
	equal(t, live.Group(nil).Assignment, 7*time.Millisecond)
	equal(t, live.Group(own).Assignment, 7*time.Millisecond)
	equal(t, live.Group(pairs(groupAssignment+"=0")).Assignment, 0)

	// The coordinator may have another file than the broker that took the change.
	equal(t, timing(load(t, "group.consumer.min.session.timeout.ms=8000"), own), [2]time.Duration{8, 5})
	equal(t, timing(load(t, "group.consumer.min.session.timeout.ms=6000", "group."+groupHeartbeat+"=7000"), own), [2]time.Duration{45, 7})

	for settings, words := range map[string]string{
		groupSession + "=5999":         "from 6000 to 60000",
		groupHeartbeat + "=15001":      "from 5000 to 15000",
		groupSession + "=50s":          "write " + groupSession + "=50000",
		"share.session.timeout.ms=100": "has no group setting",

		groupSession + "=7000 " + groupHeartbeat + "=7000": "is not above",
	} {
		_, err := b.CheckGroup(own, pairs(settings))
		refusedWith(t, err, kerr.InvalidConfig, words)
	}
}
