package differential

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What a guest's requests and ACLs are about. Some names share a prefix.
var (
	readTopics       = []string{"orders", "order-log", "events"}
	transactedTopics = []string{"accounts", "audit"}
	passingTopics    = []string{placedFreely + "-a", placedFreely + "-b"}
	guardedGroups    = []string{"clerk-a", "clerk-b", "cook"}
	guardedTellers   = []string{"teller-a", "teller-b"}
)

// playAccess has a guest send every request, under one random set of ACLs after another.
func (h *history) playAccess() {
	for _, name := range readTopics {
		h.createFilled(name, [][]int32{{1}, {1}}, untiered)
	}
	for _, name := range transactedTopics {
		h.create(name, [][]int32{{1}}, untiered)
	}
	tellers := []*transactor{h.newTransactor(guardedTellers[0]), h.newTransactor(guardedTellers[1])}
	for range 40 {
		h.asGuest = false
		h.replaceACLs()
		h.asGuest = true
		h.readAsGuest()
		h.joinAsGuest()
		h.transactAsGuest(tellers)
		h.administerAsGuest()
	}
	h.checkDenials()
}

var everyACL = kmsg.DeleteACLsRequestFilter{
	ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
	Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
}

func (h *history) replaceACLs() {
	acls := make([]kmsg.CreateACLsRequestCreation, pick(h, 5, 20, 40, 80))
	for i := range acls {
		acls[i] = h.guestsACL()
	}
	h.send(1, &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{everyACL}})
	h.send(1, &kmsg.CreateACLsRequest{Version: 3, Creations: acls})
	h.settleMetadata()
}

// guestsACL mostly returns one that applies to the guest, and allows something.
func (h *history) guestsACL() kmsg.CreateACLsRequestCreation {
	a := kmsg.CreateACLsRequestCreation{
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal:           mostly(h, pick(h, "User:guest", "User:*"), "User:other", "Group:guest"),
		Host:                mostly(h, pick(h, "*", "127.0.0.1", "127.0.0.0/8"), "10.0.0.1", "10.0.0.0/8"),
		Operation:           kmsg.ACLOperation(int(kmsg.ACLOperationAll) + h.IntN(int(kmsg.ACLOperationIdempotentWrite-kmsg.ACLOperationAll)+1)),
		PermissionType:      mostly(h, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
	}
	switch h.IntN(8) {
	case 0:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeCluster, "kafka-cluster"
		return a
	case 1:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeTransactionalId, pick(h, guardedTellers...)
		a.Operation = mostly(h, kmsg.ACLOperationWrite, a.Operation, kmsg.ACLOperationDescribe)
	case 2, 3:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeGroup, pick(h, guardedGroups...)
	default:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeTopic, pick(h, slices.Concat(readTopics, transactedTopics, passingTopics)...)
	}
	switch h.IntN(4) {
	case 0:
		a.ResourceName = "*"
	case 1, 2:
		a.ResourceName, a.ResourcePatternType = a.ResourceName[:1+h.IntN(len(a.ResourceName))], kmsg.ACLResourcePatternTypePrefixed
	}
	return a
}

func (h *history) readAsGuest() {
	h.subjects = readTopics
	h.play(6, func() { h.provoke(retriedBatch); h.produce(producers{}) }, h.initProducerID)
	h.subjects = readTopics[:1] // whose size is not compared
	h.deleteRecords()
	h.subjects = readTopics
	h.settleLogs()
	h.play(30, h.fetch, h.fetch, h.fetchAsReplica, h.listOffsets, h.offsetForLeaderEpoch, h.metadata, h.metadata, h.describeTopicPartitions,
		h.describeCluster, h.describeLogDirs, h.alterReplicaLogDirs, h.describeProducers)
}

// fetchOfFollowers is the first version of Fetch that Firn takes from a follower.
const fetchOfFollowers = 15

// fetchAsReplica is from a broker that has no replica.
func (h *history) fetchAsReplica() {
	p := h.partitionOf(h.anyTopic())
	req := fetchOf(max(h.version(kmsg.Fetch), fetchOfFollowers), p, p.start)
	req.Topics[0].Partitions[0].CurrentLeaderEpoch = p.epoch
	req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 1
	h.send(1, req)
}

func (h *history) joinAsGuest() {
	group := func() string { return pick(h, guardedGroups...) }
	h.play(24,
		func() { h.offsetCommit(outsider(group())) }, func() { h.offsetFetch(outsider(group())) },
		func() { h.administer(group()) }, func() { h.administer(group()) },
		func() {
			key := func() string { return pick(h, group(), pick(h, guardedTellers...)) }
			h.send(1, &kmsg.FindCoordinatorRequest{
				Version: h.version(kmsg.FindCoordinator), CoordinatorType: pick[int8](h, 0, 1), CoordinatorKey: key(), CoordinatorKeys: some(h, key),
			})
		})

	classic := &classicGroup{history: h, id: group(), protocolType: "consumer"}
	ghost := identity{group: classic.id, member: "ghost"}
	classic.heartbeat(ghost)
	h.send(1, classic.syncOf(ghost))
	hasty := classic.joinOf(&classicMember{protocols: classic.drawProtocols()})
	hasty.SessionTimeoutMillis = 1 // so that no group is made
	h.send(1, hasty)
	h.send(1, &kmsg.LeaveGroupRequest{
		Version: h.version(kmsg.LeaveGroup), Group: ghost.group, MemberID: ghost.member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: ghost.member}},
	})

	// A super user may join in the guest's place, with topics that the guest cannot see.
	modern := &consumerGroup{history: h, id: h.fresh(group()), assignor: new("range"), room: 1}
	h.asGuest = !h.oneIn(3)
	modern.admit()
	h.asGuest = true
	h.send(1, &kmsg.ConsumerGroupDescribeRequest{Version: h.version(kmsg.ConsumerGroupDescribe), Groups: []string{modern.id}, IncludeAuthorizedOperations: true})
}

func (h *history) transactAsGuest(tellers []*transactor) {
	h.subjects = transactedTopics
	for range 12 {
		t, group := pick(h, tellers...), pick(h, guardedGroups...)
		h.play(1, t.addPartitions, t.addPartitions, t.produce, t.produce, t.end, t.initialize, t.writeMarkers,
			func() { t.addOffsets(group) }, func() { t.commitOffsets(outsider(group)) })
		h.play(1, func() { h.describeTransactions(t) }, func() { h.listTransactions(tellers) })
	}
	h.settleLogs()
}

func (h *history) administerAsGuest() {
	h.subjects = passingTopics
	h.play(12, h.createTopics, h.createTopics, h.createPartitions, h.deleteOneTopic, h.metadataThatMayCreate)
	h.play(4, h.listConfigResources, h.tryConfigs)
	h.subjects = readTopics
	h.play(3, h.electLeaders, h.listPartitionReassignments,
		func() { h.send(1, moveOf(h.partitionOf(h.anyTopic()), []int32{1})) },
		func() { h.send(1, &kmsg.UnregisterBrokerRequest{BrokerID: 99}) })
	h.play(7, h.secureAsGuest)
}

func (h *history) deleteOneTopic() {
	t := h.anyTopic()
	h.send(1, &kmsg.DeleteTopicsRequest{
		Version: pick(h, h.version(kmsg.DeleteTopics), 6), TimeoutMillis: patience, TopicNames: []string{t.name},
		Topics: []kmsg.DeleteTopicsRequestTopic{pick(h, kmsg.DeleteTopicsRequestTopic{Topic: &t.name}, kmsg.DeleteTopicsRequestTopic{TopicID: t.id})},
	})
}

func (h *history) metadataThatMayCreate() {
	name := pick(h, passingTopics...)
	req := &kmsg.MetadataRequest{Version: h.version(kmsg.Metadata), AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	h.provoke(creatingMetadata)
	if h.send(1, req).(*kmsg.MetadataResponse).Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		h.awaitCreation(req.Topics)
	}
}

// tryConfigs only validates its changes, since the brokers' defaults must stay.
func (h *history) tryConfigs() {
	r := pick(h,
		resource{kmsg.ConfigResourceTypeTopic, pick(h, "orders", "absent"), topicSettings},
		resource{kmsg.ConfigResourceTypeGroupConfig, pick(h, guardedGroups...), groupSettings},
		resource{kmsg.ConfigResourceTypeBroker, "1", brokerSettings})
	name, value := r.settings[0].name, &r.settings[0].values[0]
	h.send(1, &kmsg.DescribeConfigsRequest{Version: h.version(kmsg.DescribeConfigs), Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, ConfigNames: []string{name}},
	}})
	h.send(1, &kmsg.AlterConfigsRequest{Version: h.version(kmsg.AlterConfigs), ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: value}}},
	}})
	h.send(1, &kmsg.IncrementalAlterConfigsRequest{Version: h.version(kmsg.IncrementalAlterConfigs), ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: value}}},
	}})
}

// secureAsGuest sends a request about ACLs, quotas or users. Those that change one are about a
// user that never logs in, and the others about one that has nothing.
func (h *history) secureAsGuest() {
	idle, absent := "idle", "User:absent"
	none := everyACL
	none.Principal = &absent
	req := pick[kmsg.Request](h,
		&kmsg.DescribeACLsRequest{
			ResourceType: none.ResourceType, ResourcePatternType: none.ResourcePatternType, Principal: &absent, Operation: none.Operation, PermissionType: none.PermissionType,
		},
		&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{none}},
		&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeGroup, ResourceName: idle, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + idle, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}}},
		&kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: new("absent")}}},
		&kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &idle}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1000}},
		}}},
		&kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "absent"}}},
		&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: idle, Mechanism: 1, Iterations: 4096, Salt: []byte("sixteen of salt."), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
		}},
	)
	req.SetVersion(h.version(kmsg.Key(req.Key())))
	h.send(1, req)
}
