package compat

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// consoleFeed makes a topic for the console producer to write.
func (r release) consoleFeed(t *testing.T, c *harness.Cluster, topic string) *feed {
	c.NewTopic(topic, partitions)
	return &feed{t: t, c: c, topic: topic, producer: func() *exec.Cmd {
		return r.command(t, r.producer, r.brokers, c.Addr, "--topic", topic, r.reader, "parse.key=true")
	}}
}

// consoleMember starts a console consumer in a group.
func (r release) consoleMember(g group, args ...string) *member {
	args = append(args, "--bootstrap-server", g.c.Addr, r.formatter, "print.key=true", r.ofConsumers, "group.id="+g.id)
	if g.protocol == kip848 {
		args = append(args, r.ofConsumers, "group.protocol="+kip848)
	}
	return startMember(g.t, r.command(g.t, r.console, args...), keyAndValue)
}

// testConsole has two groups each read all of a topic: one shares it between two
// members, and the other finds it, and a second topic, by a pattern.
func (r release) testConsole(t *testing.T, c *harness.Cluster) {
	name := subject(t)
	orders, refunds := r.consoleFeed(t, c, name+"-orders"), r.consoleFeed(t, c, name+"-refunds")
	c.NewTopic(name+"-other", 1).Produce(t, c.Client(), harness.Load{Batches: 1, Records: 1, Size: 10})
	ordered, refunded := orders.writeCold(), refunds.writeCold()

	billing := group{t: t, c: c, id: name + "-billing", topic: orders.topic, protocol: classic}
	audit := group{t: t, c: c, id: name + "-audit", protocol: classic}
	one := r.consoleMember(billing, "--from-beginning", "--topic", orders.topic)
	two := r.consoleMember(billing, "--from-beginning", "--topic", orders.topic)
	auditor := r.consoleMember(audit, "--from-beginning", r.pattern, name+"-(orders|refunds)")
	expectRead(t, ordered, one, two)
	expectRead(t, slices.Concat(ordered, refunded), auditor)

	billing.awaitPair("range")
	ordered = orders.write()
	expectShared(t, ordered, one, two)
	expectRead(t, ordered, auditor)
	for _, m := range []*member{one, two, auditor} {
		m.leave()
	}
	billing.awaitCommitted()
}

// testConsumerGroups follows a group that reads a topic, falls behind, is set back
// to a date in the cold tier and reads on from there.
func (r release) testConsumerGroups(t *testing.T, c *harness.Cluster, protocol string) {
	g := group{t: t, c: c, id: subject(t), topic: subject(t), protocol: protocol}
	groups := func(args ...string) string { return r.run(t, c, r.groups, args...) }
	expectRows := func(output, columns string) {
		t.Helper()
		for p := range partitions {
			harness.ExpectMatches(t, output, fmt.Sprintf(`(?m)^%s +%s +%d +%s *$`, g.id, g.topic, p, columns), 1)
		}
	}
	timeline := newTimeline(t, c, g.topic)
	timeline.write(20)
	c.MakeCold(g.topic)

	reader := r.consoleMember(g, "--from-beginning", "--topic", g.topic)
	expectRead(t, timeline.records, reader)
	g.awaitCommitted()
	if listed := groups("--list"); !lists(listed, g.id) {
		t.Errorf("%s is not among:\n%s", g.id, listed)
	}
	// The columns are CURRENT-OFFSET, LOG-END-OFFSET, LAG, CONSUMER-ID, HOST and CLIENT-ID.
	expectRows(groups("--describe", "--group", g.id), `20 +20 +0 +\S{20,} +/127\.0\.0\.1 +\S*consumer\S*`)
	harness.ExpectMatches(t, groups("--describe", "--group", g.id, "--state"), `127\.0\.0\.1:\d+ +\([123]\) +(range|uniform) +Stable +1\b`, 1)
	reader.leave()
	g.awaitEmpty()

	timeline.write(5)
	expectRows(groups("--describe", "--group", g.id), `20 +25 +5 +- +- +-`)
	date := timeline.at(7).Add(-time.Second).UTC().Format("2006-01-02T15:04:05.000Z")
	expectRows(groups("--reset-offsets", "--group", g.id, "--topic", g.topic, "--to-datetime", date, "--execute"), `7`)
	expectRows(groups("--describe", "--group", g.id), `7 +25 +18 +- +- +-`)

	reader = r.consoleMember(g, "--topic", g.topic)
	expectRead(t, slices.DeleteFunc(timeline.records, func(r *kgo.Record) bool { return r.Offset < 7 }), reader)
	reader.leave()
	g.awaitEmpty()

	harness.ExpectMatches(t, groups("--delete", "--group", g.id), `was successful`, 1)
	if listed := groups("--list"); lists(listed, g.id) {
		t.Errorf("%s is still among:\n%s", g.id, listed)
	}
}
