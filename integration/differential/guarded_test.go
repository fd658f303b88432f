package differential

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol"
)

// guestDoor stands in for a broker's id. It is the listener at which User:guest logs in.
const guestDoor = -1

// guardedHistories are played to one broker of each side, with its authorizer on. They
// are a super user's, until they set asGuest.
var guardedHistories = []struct {
	name string
	play func(*history)
}{
	{"access", (*history).playAccess},
	{"acls", (*history).playACLs},
	{"quotas", (*history).playQuotas},
	{"users", (*history).playUsers},
}

func TestKafkaToolBrokerAndFirnAuthorizeAlike(t *testing.T) {
	harness.OnlyFull(t)
	for _, allowIfNoACL := range []bool{false, true} {
		t.Run(fmt.Sprint("open=", allowIfNoACL), func(t *testing.T) {
			w := startGuardedWorld(t, allowIfNoACL)
			for _, h := range guardedHistories {
				t.Run(h.name, func(t *testing.T) { h.play(w.begin(t, t.Name())) })
			}
		})
	}
}

func startGuardedWorld(t *testing.T, allowIfNoACL bool) *world {
	settings := bothSides.With(harness.Settings{
		"authorizer.class.name":                               "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                         "User:ANONYMOUS",
		"allow.everyone.if.no.acl.found":                      fmt.Sprint(allowIfNoACL),
		"sasl.enabled.mechanisms":                             "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_guest="guest";`,

		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.replication.factor": "1",
	})
	w := newWorld(1)
	addr, door, controller := harness.FreeAddr(t), harness.FreeAddr(t), harness.FreeAddr(t)
	kafka := harness.NewKafka(t, settings.With(kafkaOnly, harness.Settings{
		"listeners":                      "PLAINTEXT://" + addr + ",SASL_PLAINTEXT://" + door + ",CONTROLLER://" + controller,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"controller.quorum.voters":       "1@" + controller,
	}))
	kafka.Addr = addr
	kafka.Launch()
	w.kafka.addOnlyBroker(addr, door, kafka.LogDir)

	firn := harness.NewBroker(t, settings)
	w.firn.addOnlyBroker(firn.Addr, firn.Listen("SASL_PLAINTEXT").Addr, firn.LogDirs()[0])
	firn.Start()
	kafka.AwaitBrokers(1)
	w.connect(t)

	h := w.begin(t, "setup")
	h.createMark()
	for _, topic := range []string{offsetsTopic, transactionsTopic} {
		h.send(1, &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: patience, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 3, ReplicationFactor: 1}}})
	}
	h.awaitCoordinators()
	return w
}

// addOnlyBroker has one broker answer for all.
func (s *side) addOnlyBroker(addr, door, logDir string) {
	s.addBroker(1, addr, logDir)
	for id := range eachBroker {
		s.addrs[id] = addr
	}
	s.addrs[guestDoor] = door
	s.learn(aPort, fmt.Sprint(netip.MustParseAddrPort(door).Port()), "9191")
}

func logInAsGuest(conn net.Conn) error {
	for _, req := range []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00guest\x00guest")},
	} {
		resp, err := roundTrip(conn, "test", req)
		if err != nil {
			return err
		}
		if failures, _ := newSide("").answer(resp).outcomes(); failures > 0 {
			return fmt.Errorf("the guest cannot log in: %+v", resp)
		}
	}
	return nil
}

// neverDenied are the requests that need no ACL, or only leave things out.
var neverDenied = on(kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions)

// checkDenials fails unless every other request has been both denied and let through.
func (h *history) checkDenials() {
	for _, api := range protocol.NewTable().Versions() {
		var sum tally
		key := kmsg.Key(api.ApiKey)
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			n := h.compared[apiVersion{key, version}]
			sum.all, sum.denied = sum.all+n.all, sum.denied+n.denied
		}
		if !slices.Contains(neverDenied, key) && (sum.denied == 0 || sum.denied == sum.all) {
			h.t.Errorf("%s was compared %d times, and denied in %d", key.Name(), sum.all, sum.denied)
		}
	}
}
