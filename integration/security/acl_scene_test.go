package security

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

// longMillis is a timeout that no test reaches.
const longMillis = 600_000

// hidden is in records and offsets, for only those to read who may.
const hidden = "confidential"

// A scene is what one version of one case is about: a topic, a group and a transactional id.
type scene struct {
	*guarded
	t       *testing.T
	prefix  string // of every name in the case
	version int16

	topic, group, transactionalID string
	topicID                       [16]byte
	leaderEpoch                   int32

	// These are set by the steps that prepare it.
	member     string
	generation int32
	producer   record.Producer
}

// stage returns what a case's scenes have in common, with a topic of one record.
func (g *guarded) stage(t *testing.T) *scene {
	g.stages++
	s := &scene{guarded: g, t: t, prefix: fmt.Sprintf("case%d-", g.stages)}
	s.topic = s.prefix + "topic"
	s.createTopic()
	s.write()
	return s
}

func (s scene) scene(version int16) *scene {
	s.version, s.generation = version, -1
	s.group, s.transactionalID = fmt.Sprint(s.prefix, "group", version), fmt.Sprint(s.prefix, "teller", version)
	return &s
}

// without returns the scene with a name that nothing has. The topic's id stays.
func (s scene) without(kind kmsg.ACLResourceType) *scene {
	switch absent := s.prefix + "absent"; kind {
	case kmsg.ACLResourceTypeGroup:
		s.group = absent
	case kmsg.ACLResourceTypeTransactionalId:
		s.transactionalID = absent
	default:
		s.topic = absent
	}
	return &s
}

// entitle replaces all ACLs by those of the case's users.
func (s *scene) entitle(c aclCase) {
	var acls []kmsg.CreateACLsRequestCreation
	add := func(user string, permission kmsg.ACLPermissionType, n need) {
		a := s.acl(user, permission, n)
		if user != "entitled" && n.on != kmsg.ACLResourceTypeCluster {
			a.ResourceName, a.ResourcePatternType = "*", kmsg.ACLResourcePatternTypeLiteral
		}
		acls = append(acls, a)
	}
	for i, n := range c.needs {
		add("entitled", kmsg.ACLPermissionTypeAllow, n)
		user := fmt.Sprint("lacking", i)
		for _, on := range []func(kmsg.ACLOperation) need{onTopic, onGroup, onTransactionalID, onCluster} {
			add(user, kmsg.ACLPermissionTypeAllow, on(kmsg.ACLOperationAll))
		}
		for _, denied := range append(slices.Clone(c.instead), n) {
			add(user, kmsg.ACLPermissionTypeDeny, denied)
		}
	}
	s.as(&kmsg.DeleteACLsRequest{Version: 1, Filters: []kmsg.DeleteACLsRequestFilter{aclsOf(nil)}})
	s.as(&kmsg.CreateACLsRequest{Version: 1, Creations: acls})
}

// acl covers the case's own names.
func (s *scene) acl(user string, permission kmsg.ACLPermissionType, n need) kmsg.CreateACLsRequestCreation {
	a := kmsg.CreateACLsRequestCreation{
		ResourceType: n.on, ResourceName: s.prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + user, Host: "127.0.0.1", Operation: n.op, PermissionType: permission,
	}
	if n.on == kmsg.ACLResourceTypeCluster {
		a.ResourceName, a.ResourcePatternType = "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
	}
	return a
}

// aclsOf matches those of a principal, or of all.
func aclsOf(principal *string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

// state is all that a super user is shown of the scene and the cluster, and the ends of the
// coordinators' logs.
func (s *scene) state() (state []byte) {
	s.t.Helper()
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12},
		offsetsAt(harness.Earliest, s.topic),
		offsetsAt(harness.Latest, s.topic, "__consumer_offsets", "__transaction_state"),
		&kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic},
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.group},
			{ResourceType: kmsg.ConfigResourceTypeBroker},
		}},
		&kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{s.group}},
		describeACLs(s),
		&kmsg.DescribeClientQuotasRequest{},
		&kmsg.DescribeUserSCRAMCredentialsRequest{},
	} {
		state = s.admin.ask(s.t, req).AppendTo(state)
	}
	return state
}

func offsetsAt(timestamp int64, topics ...string) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{
			Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		})
	}
	return req
}

// as has the super user make a request, which must succeed.
func (s *scene) as(req kmsg.Request) kmsg.Response {
	s.t.Helper()
	return s.admin.must(s.t, req)
}

// at is as, in a version.
func (s *scene) at(version int16, req kmsg.Request) kmsg.Response {
	s.t.Helper()
	req.SetVersion(version)
	return s.as(req)
}

// The steps that prepare a scene.

func steps(all ...func(*scene)) func(*scene) {
	return func(s *scene) {
		for _, step := range all {
			step(s)
		}
	}
}

func (s *scene) renameTopic() { s.topic = fmt.Sprint(s.prefix, "topic", s.version) }

func (s *scene) createTopic() {
	s.topicID = s.at(7, createTopics(s)).(*kmsg.CreateTopicsResponse).Topics[0].TopicID
	s.leaderEpoch = s.at(12, metadataByName(s)).(*kmsg.MetadataResponse).Topics[0].Partitions[0].LeaderEpoch
}

func (s *scene) write() { s.at(9, produce(s)) }

func (s *scene) commit() { s.at(8, offsetCommit(s)) }

func (s *scene) join() {
	joined := s.at(3, joinGroup(s)).(*kmsg.JoinGroupResponse)
	s.member, s.generation = joined.MemberID, joined.Generation
}

func (s *scene) subscribe() { s.at(1, consumerHeartbeat(s)) }

func (s *scene) initProducer() {
	given := s.at(4, initTransactions(s)).(*kmsg.InitProducerIDResponse)
	s.producer = record.Producer{ID: given.ProducerID, Epoch: given.ProducerEpoch, Transactional: true}
}

func (s *scene) addPartition() { s.at(3, addPartitions(s)) }

func (s *scene) addGroup() { s.at(3, addOffsets(s)) }

// awaitMarkers lets the transactions that have ended finish writing.
func (s *scene) awaitMarkers() {
	harness.Eventually(s.t, "the markers are written", func() error {
		for _, listed := range s.as(new(kmsg.ListTransactionsRequest)).(*kmsg.ListTransactionsResponse).TransactionStates {
			if strings.HasPrefix(listed.TransactionState, "Prepare") {
				return errors.New(listed.TransactionState)
			}
		}
		return nil
	})
}

// What an answer may reveal.

func theTopic(s *scene) string           { return s.topic }
func theTopicID(s *scene) string         { return string(s.topicID[:]) }
func theGroup(s *scene) string           { return s.group }
func theMember(s *scene) string          { return s.member }
func theTransactionalID(s *scene) string { return s.transactionalID }

func theText(text string) func(*scene) string { return func(*scene) string { return text } }
