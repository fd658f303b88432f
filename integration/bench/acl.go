package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// aclCost is the share of CPU time, and of the rate, that the checks must stay under.
	aclCost = 0.03
	// sliceRequests take some ten milliseconds, in which the machine's speed hardly drifts.
	sliceRequests = 1000
	// aclTurns is how many usual turns each broker works in a round. One holds about one garbage
	// collection, and whether that falls inside it would weigh more than the checks do.
	aclTurns = 5
	// describedWithin is by when a broker has described its new topics in the bucket. That
	// writes out all ACLs too, once, and is no cost of a check.
	describedWithin = 1200 * time.Millisecond
	// aclUser is no super user. Its password is its name.
	aclUser = "billing"
)

// A trial is one of the brokers of the acl scenario, which differ only in their ACLs and authorizer.
type trial struct {
	*contestant
	broker           *harness.Broker
	produce, consume *entry
}

// acl measures what an authorizer costs where that is most: on requests of one small batch.
//
// The difference is less than turns of the other scenarios vary by. So the brokers take turns of
// milliseconds, and each round has new processes. Two of them store the same ACLs, and only one
// checks them. A third has none, and so shows what it costs to keep them in memory too.
func (b *bench) acl(t *scope) {
	secured := harness.Settings{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS", // who makes the topics
	}
	bare := newTrial(t, "Firn, no ACLs")
	open := newTrial(t, fmt.Sprintf("Firn, %d ACLs unchecked", b.acls), secured)
	open.start()
	createACLs(t, open.endpoint, b.acls)
	open.broker.Stop()
	for key := range secured {
		delete(open.broker.Settings, key)
	}
	guarded := newTrial(t, fmt.Sprintf("Firn, %d ACLs checked", b.acls), secured)
	guarded.start()
	createACLs(t, guarded.endpoint, b.acls)
	_, err := newLoad("closed", 1).fill(guarded.login(t), 1)
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("the ACLs do not bind %s: a topic that they leave out answers %v", aclUser, err)
	}
	guarded.broker.Stop()

	trials := []*trial{bare, open, guarded}
	for round := range 3 * b.rounds {
		t.within(func(t *scope) { b.aclRound(t, trials) })
		t.Logf("round %d: produce %s against %s, consume %s against %s", round+1,
			guarded.produce.samples[round], open.produce.samples[round], guarded.consume.samples[round], open.consume.samples[round])
		trials = append(trials[1:], trials[0])
	}

	b.report.figures("ACLs", []*entry{bare.produce, open.produce, guarded.produce, bare.consume, open.consume, guarded.consume}, rate, cpuPerGB)
	var checks, whole []comparison
	for _, f := range []figure{rate, cpuPerGB} {
		checks = append(checks, compare(guarded.produce, open.produce, f), compare(guarded.consume, open.consume, f))
		whole = append(whole, compare(guarded.produce, bare.produce, f), compare(guarded.consume, bare.consume, f))
	}
	b.report.comparisons("ACLs, round by round", slices.Concat(checks, whole))
	for _, c := range checks {
		if c.name == rate.name {
			b.report.wantRatio(c, atLeast(1-aclCost))
		} else {
			b.report.wantRatio(c, atMost(1+aclCost))
		}
	}
}

func newTrial(t *scope, name string, settings ...harness.Settings) *trial {
	broker := harness.NewBroker(t, harness.Settings{
		"sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": fmt.Sprintf(
			`org.apache.kafka.common.security.plain.PlainLoginModule required user_%s="%[1]s";`, aclUser),
	}.With(settings...))
	delete(broker.Settings, "log.retention.check.interval.ms") // the harness's haste costs CPU time
	c := &contestant{name: name, addr: broker.Listen("SASL_PLAINTEXT").Addr, endpoint: &broker.Endpoint, dataDirs: broker.LogDirs()}
	return &trial{
		contestant: c, broker: broker,
		produce: &entry{load: "Produce under ACLs, 1 KB a request", server: c},
		consume: &entry{load: "Consume under ACLs, 1 KB a request", server: c},
	}
}

func (tr *trial) start() {
	tr.broker.Start()
	tr.pids = []int{tr.broker.Process().PID()}
}

func (tr *trial) login(t *scope) *wire {
	w := tr.dial(t)
	// A refusal closes the connection, and so fails what follows.
	for _, req := range []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
		&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00" + aclUser + "\x00" + aclUser)},
	} {
		_, err := w.Write(encode(req))
		t.must("log in", err)
		_, err = w.next()
		t.must("log in", err)
	}
	return w
}

// aclRound starts the brokers, adds a sample to each of their entries, and stops them.
func (b *bench) aclRound(t *scope, trials []*trial) {
	var producers, consumers []slice
	for _, tr := range trials {
		tr.start()
		t.Cleanup(tr.broker.Stop)
		w, written, stored := tr.login(t), newLoad(tr.newTopic(t), 1), newLoad(tr.newTopic(t), 1)
		size := stored.bytes(sliceRequests)
		_, err := stored.fill(w, size)
		t.must("fill "+stored.topic, err)
		stored.fetchBytes = stored.bytes(1)

		producers = append(producers, slice{tr.produce, func() (int64, error) {
			batches, err := written.produce(w, size, math.MaxInt64)
			written.first = written.offset(batches)
			return size, err
		}})
		consumers = append(consumers, slice{tr.consume, func() (int64, error) { return size, stored.consume(w, sliceRequests, inFlight) }})
	}
	time.Sleep(describedWithin)
	t.must("settle the machine", settle(b.dir, b.scratchBytes))
	for _, work := range [][]slice{producers, consumers} {
		interleave(t, work, aclTurns*b.turn*time.Duration(len(work)))
	}
}

// createACLs stores n that allow aclUser the benchmark's topics and no others. One in ten is on
// those topics, for another principal or host, and one in ten is aclUser's, on another topic.
func createACLs(t *scope, e *harness.Endpoint, n int) {
	const allow, deny = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
	acls := make([]kmsg.CreateACLsRequestCreation, n)
	for i := range acls {
		a := kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: fmt.Sprint("team", i, "-"), ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
			Principal: fmt.Sprint("User:service", i), Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: allow,
		}
		switch {
		case i == 0:
			a.ResourceName, a.Principal = topicPrefix, "User:"+aclUser
		case i == 1:
			a.ResourceName, a.Principal, a.Operation = topicPrefix, "User:"+aclUser, kmsg.ACLOperationWrite
		case i == 2:
			a.ResourceName, a.Principal, a.Host, a.PermissionType = topicPrefix, "User:*", "192.0.2.1", deny
		case i%10 == 3:
			a.ResourceName = topicPrefix[:1+i/10%len(topicPrefix)]
		case i%10 == 4:
			a.Principal = "User:" + aclUser
		case i%2 == 1:
			a.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
		}
		acls[i] = a
	}
	client := e.Client()
	defer client.Close()
	for some := range slices.Chunk(acls, 500) {
		resp, err := (&kmsg.CreateACLsRequest{Creations: some}).RequestWith(harness.Context(t), client)
		t.must("create ACLs", err)
		for _, result := range resp.Results {
			t.must("create an ACL", kerr.ErrorForCode(result.ErrorCode))
		}
	}
}
