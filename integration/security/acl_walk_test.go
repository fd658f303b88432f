package security

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// An aclCase is one way to make one request, and the ACLs that it needs.
type aclCase struct {
	key kmsg.Key
	// how tells it from the request's other cases.
	how string
	// from and below bound its versions. Zero is no bound.
	from, below int16

	needs []need // in the order in which they are checked
	// instead are ACLs that would do as well, and have cases of their own.
	instead []need

	// prepare sets the scene, as a super user.
	prepare func(s *scene)
	request func(s *scene) kmsg.Request

	// A client that has the ACLs gets this error, or none; finds this text in the answer;
	// and does or does not change what the broker holds.
	outcome *kerr.Error
	reveals func(s *scene) string
	changes bool
}

func (c aclCase) has(version int16) bool {
	return c.from <= version && version < cmp.Or(c.below, math.MaxInt16)
}

// A need is an operation on the scene's resource of one type.
type need struct {
	op      kmsg.ACLOperation
	on      kmsg.ACLResourceType
	refusal *kerr.Error // of a client that lacks it; nil if the answer is filtered
}

func onTopic(op kmsg.ACLOperation) need {
	return need{op, kmsg.ACLResourceTypeTopic, kerr.TopicAuthorizationFailed}
}

func onGroup(op kmsg.ACLOperation) need {
	return need{op, kmsg.ACLResourceTypeGroup, kerr.GroupAuthorizationFailed}
}

func onTransactionalID(op kmsg.ACLOperation) need {
	return need{op, kmsg.ACLResourceTypeTransactionalId, kerr.TransactionalIDAuthorizationFailed}
}

func onCluster(op kmsg.ACLOperation) need {
	return need{op, kmsg.ACLResourceTypeCluster, kerr.ClusterAuthorizationFailed}
}

func (n need) orElse(refusal *kerr.Error) need { return need{n.op, n.on, refusal} }

func (n need) orFiltered() need { return n.orElse(nil) }

func (n need) String() string { return fmt.Sprint(n.op, " on ", n.on) }

// beforeLogin are the requests that a client makes before it has a name, so no ACL can apply.
var beforeLogin = []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

// TestEveryRequestNeedsItsACLs takes the table from the broker, so that a new request or
// version fails here until it has a case.
func TestEveryRequestNeedsItsACLs(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	cases := slices.Concat(recordCases, topicCases, groupCases, transactionCases, clusterCases)
	for _, api := range g.stranger.must(t, new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		var versions []int16
		for v := api.MinVersion; v <= api.MaxVersion && !slices.Contains(beforeLogin, key); v++ {
			versions = append(versions, v)
			if !slices.ContainsFunc(cases, func(c aclCase) bool { return c.key == key && c.has(v) }) {
				t.Errorf("request %d (%s) has no case for version %d", key, key.Name(), v)
			}
		}
		for _, c := range cases {
			if c.key == key {
				t.Run(fmt.Sprint(key.Name(), " ", c.how), func(t *testing.T) { g.walk(t, c, versions) })
			}
		}
	}
}

func (g *guarded) walk(t *testing.T, c aclCase, versions []int16) {
	stage := g.stage(t)
	stage.entitle(c)
	for _, version := range versions {
		if !c.has(version) {
			continue
		}
		s := stage.scene(version)
		if c.prepare != nil {
			c.prepare(s)
		}
		s.awaitMarkers()
		before := s.state()
		s.expectRefused(c, g.stranger, "no ACL", c.needs[0])
		for i, n := range c.needs {
			s.expectRefused(c, g.lacking[i], fmt.Sprint("all but ", n), n)
		}
		if !bytes.Equal(s.state(), before) {
			t.Fatalf("version %d: a refused request has had an effect", version)
		}

		codes, revealed := s.send(c, g.entitled)
		if !isOnly(codes, c.outcome) || c.reveals != nil && !revealed {
			t.Fatalf("version %d with %v: errors %v, want %v; revealed: %v", version, c.needs, codes, c.outcome, revealed)
		}
		if c.changes && bytes.Equal(s.state(), before) {
			t.Fatalf("version %d: the state does not show the effect of an allowed request, so it would not of a refused one", version)
		}
	}
}

// expectRefused also asks about names that do not exist, which must make no difference.
func (s *scene) expectRefused(c aclCase, from caller, has string, lacks need) {
	s.t.Helper()
	if codes, revealed := s.send(c, from); !isOnly(codes, lacks.refusal) || revealed {
		s.t.Fatalf("version %d with %s: errors %v, want %v; revealed: %v", s.version, has, codes, lacks.refusal, revealed)
	}
	if lacks.refusal == nil {
		return
	}
	if codes, _ := s.without(lacks.on).send(c, from); !isOnly(codes, lacks.refusal) {
		s.t.Fatalf("version %d with %s, for a name that does not exist: errors %v, want %v", s.version, has, codes, lacks.refusal)
	}
}

func (s *scene) send(c aclCase, from caller) (codes []int16, revealed bool) {
	s.t.Helper()
	req := c.request(s)
	req.SetVersion(s.version)
	resp := from.ask(s.t, req)
	return errorCodes(resp), c.reveals != nil && bytes.Contains(resp.AppendTo(nil), []byte(c.reveals(s)))
}

func isOnly(codes []int16, want *kerr.Error) bool {
	if want == nil {
		return len(codes) == 0
	}
	return slices.Equal(codes, []int16{want.Code})
}

// guarded is a broker with an authorizer, and a connection for each of its users.
type guarded struct {
	*harness.Broker
	admin    caller    // a super user
	stranger caller    // has no ACL
	entitled caller    // has just those that a case needs
	lacking  [3]caller // each has every ACL but one of those
	stages   int
}

func startGuarded(t *testing.T) *guarded {
	b := harness.NewBroker(t, harness.Settings{
		"authorizer.class.name":   "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":             "User:ANONYMOUS",
		"sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required
			user_stranger="stranger" user_entitled="entitled" user_lacking0="lacking0" user_lacking1="lacking1" user_lacking2="lacking2";`,

		"offsets.topic.num.partitions":          "1",
		"transaction.state.log.num.partitions":  "1",
		"group.initial.rebalance.delay.ms":      "0",
		"group.consumer.assignment.interval.ms": "0",
		"group.consumer.session.timeout.ms":     "600000",
		"group.consumer.max.session.timeout.ms": "600000",
	})
	door := b.Listen("SASL_PLAINTEXT").Addr
	b.Start()
	g := &guarded{Broker: b, admin: dialAs(t, b.Addr, ""), stranger: dialAs(t, door, "stranger"), entitled: dialAs(t, door, "entitled")}
	for i := range g.lacking {
		g.lacking[i] = dialAs(t, door, fmt.Sprint("lacking", i))
	}
	harness.Eventually(t, "the coordinators serve", func() error {
		for _, req := range []kmsg.Request{
			&kmsg.FindCoordinatorRequest{Version: 1}, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1},
			&kmsg.OffsetFetchRequest{Version: 2, Group: "any"}, &kmsg.InitProducerIDRequest{TransactionalID: new("any"), TransactionTimeoutMillis: longMillis},
		} {
			if codes := errorCodes(g.admin.ask(t, req)); codes != nil {
				return kerr.ErrorForCode(codes[0])
			}
		}
		return nil
	})
	return g
}
