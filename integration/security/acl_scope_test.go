package security

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestWhatAnACLReaches(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	for name, test := range map[string]func(*scene){
		"no internal topic":                     (*scene).checkInternalTopicsTakeNoWrites,
		"a pattern's visible topics":            (*scene).checkPatternsFollowACLs,
		"open connections, as soon as it moves": (*scene).checkChangesTakeEffectAtOnce,
		"no topic that its client may not see":  (*scene).checkDeletionHidesTheUnseen,
	} {
		t.Run(name, func(t *testing.T) { test(g.stage(t).scene(0)) })
	}
}

func (s *scene) allow(n need, name string) {
	a := s.acl("entitled", kmsg.ACLPermissionTypeAllow, n)
	a.ResourceName, a.ResourcePatternType = name, kmsg.ACLResourcePatternTypeLiteral
	s.as(&kmsg.CreateACLsRequest{Version: 1, Creations: []kmsg.CreateACLsRequestCreation{a}})
}

func (s *scene) revokeAll() {
	s.as(&kmsg.DeleteACLsRequest{Version: 1, Filters: []kmsg.DeleteACLsRequestFilter{aclsOf(nil)}})
}

func (s *scene) expect(from caller, version int16, req kmsg.Request, want *kerr.Error) {
	s.t.Helper()
	req.SetVersion(version)
	if codes := errorCodes(from.ask(s.t, req)); !isOnly(codes, want) {
		s.t.Errorf("%s of %s from %q: errors %v, want %v", kmsg.NameForKey(req.Key()), s.topic, from.clientID, codes, want)
	}
}

// Kafka takes such writes from a client that calls itself __admin_client.
func (s *scene) checkInternalTopicsTakeNoWrites() {
	s.initProducer()
	teller := *s
	s.producer.Transactional = false
	before := s.state()
	ownTopic := s.topic
	for _, topic := range []string{"__consumer_offsets", "__transaction_state"} {
		s.topic, teller.topic = topic, topic
		s.topicID = s.at(12, metadataByName(s)).(*kmsg.MetadataResponse).Topics[0].TopicID
		for _, clientID := range []string{"__admin_client", "firn-broker-1"} {
			superUser := caller{s.admin.conn, clientID}
			s.expect(superUser, 9, produce(s), kerr.InvalidTopicException)
			s.expect(superUser, 13, produce(s), kerr.InvalidTopicException)
			s.expect(superUser, 12, produce(&teller), kerr.InvalidTopicException)
			s.expect(superUser, 3, addPartitions(&teller), kerr.TopicAuthorizationFailed)
			s.expect(superUser, 2, deleteRecords(s), kerr.InvalidTopicException)
		}
	}
	if s.topic = ownTopic; !bytes.Equal(s.state(), before) {
		s.t.Error("an internal topic has changed")
	}
}

func (s *scene) checkPatternsFollowACLs() {
	first := *s
	s.renameTopic()
	s.createTopic()
	s.revokeAll()
	s.allow(onGroup(opRead), s.group)
	s.allow(onTopic(opDescribe), first.topic)

	beat := consumerHeartbeat(s).(*kmsg.ConsumerGroupHeartbeatRequest)
	beat.Version, beat.SubscribedTopicNames, beat.SubscribedTopicRegex = 1, nil, new(".*")
	expectAssigned := func(want ...[16]byte) {
		harness.Eventually(s.t, "the member has what it may describe", func() error {
			resp := s.entitled.must(s.t, beat).(*kmsg.ConsumerGroupHeartbeatResponse)
			beat.MemberEpoch = resp.MemberEpoch
			for _, t := range resp.Assignment.Topics {
				if t.TopicID != first.topicID && t.TopicID != s.topicID {
					s.t.Fatalf("it is given a topic that it could never describe: %+v", t)
				}
			}
			wanted := func(t kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) bool {
				return slices.Contains(want, t.TopicID)
			}
			if got := resp.Assignment.Topics; len(got) != len(want) || len(slices.DeleteFunc(got, wanted)) > 0 {
				return fmt.Errorf("it has %+v", got)
			}
			return nil
		})
	}
	expectAssigned(first.topicID)
	s.allow(onTopic(opRead), s.topic)
	expectAssigned(first.topicID, s.topicID)
	s.revokeAll()
	s.allow(onGroup(opRead), s.group)
	expectAssigned()
}

func (s *scene) checkChangesTakeEffectAtOnce() {
	s.revokeAll()
	s.expect(s.entitled, 9, produce(s), kerr.TopicAuthorizationFailed)
	s.allow(onTopic(opWrite), s.topic)
	s.expect(s.entitled, 9, produce(s), nil)

	ask := &kmsg.MetadataRequest{Version: 12, IncludeTopicAuthorizedOperations: true}
	topics := s.entitled.must(s.t, ask).(*kmsg.MetadataResponse).Topics
	if len(topics) != 1 || topics[0].AuthorizedOperations != 1<<opWrite|1<<opDescribe {
		s.t.Errorf("a writer of one topic is shown %+v", topics)
	}

	s.revokeAll()
	s.expect(s.entitled, 9, produce(s), kerr.TopicAuthorizationFailed)
	harness.Eventually(s.t, "the denial is logged", func() error {
		if want := "principal=User:entitled client=127.0.0.1 operation=WRITE resource=TOPIC name=" + s.topic; !strings.Contains(s.Log(), want) {
			return fmt.Errorf("the log lacks %s", want)
		}
		return nil
	})
}

// Delete implies Describe, but a denial outranks that.
func (s *scene) checkDeletionHidesTheUnseen() {
	s.revokeAll()
	s.as(&kmsg.CreateACLsRequest{Version: 1, Creations: []kmsg.CreateACLsRequestCreation{
		s.acl("entitled", kmsg.ACLPermissionTypeAllow, onTopic(opDelete)), s.acl("entitled", kmsg.ACLPermissionTypeDeny, onTopic(opDescribe)),
	}})
	s.version = 6
	s.expectRefused(aclCase{request: deleteByName, reveals: theTopicID}, s.entitled, "Delete alone", onTopic(opDescribe))
}
