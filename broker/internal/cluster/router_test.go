package cluster

import (
	"strings"
	"testing"
)

func TestCallsAndTheWatchLeaveAMemberThatIsDeadOrSilent(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	dead, silent, sound := startProxy(t, etcd.addr), startProxy(t, etcd.addr), startProxy(t, etcd.addr)
	dead.setCut(true)
	sound.setCut(true)
	var log journal
	cfg := dialing(dead.addr)
	cfg.Endpoints, cfg.Logger = append(cfg.Endpoints, silent.addr, sound.addr), log.logger()
	c := broker(t, cfg, registration(1, "a"))

	sound.setCut(false)
	silent.deaf.Store(true)
	create(t, c, "own", 1)
	theirs := create(t, broker(t, dialing(etcd.addr), registration(2, "b")), "theirs", 1)
	eventually(t, "the watch goes on", func() bool { return c.Image().TopicByID(theirs) != nil })
	if !strings.Contains(log.String(), silent.addr+" does not answer; using the one at "+sound.addr) {
		t.Errorf("logged:\n%s", &log)
	}
	check(t, c.Trouble())
}
