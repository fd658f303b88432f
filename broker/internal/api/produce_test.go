package api

import (
	"cmp"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/protocol/record"
)

func TestAProduceIsAuthorizedInKafkasOrderWithoutAnAllocation(t *testing.T) {
	s := crashAndStart(metatest.New(), 1)
	orders, audit := s.Create("orders", []int32{1}), s.Create("audit", []int32{1})
	for kind, name := range map[kmsg.ACLResourceType]string{kmsg.ACLResourceTypeTopic: "orders", kmsg.ACLResourceTypeTransactionalId: "teller"} {
		change, err := s.Image.AddACLs([]meta.ACL{{
			Resource: kind, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: name,
			Principal: "User:billing", Host: meta.Wildcard, Operation: acl.Write, Permission: kmsg.ACLPermissionTypeAllow,
		}})
		if err != nil {
			t.Fatal(err)
		}
		s.Commit(change)
	}
	judge := acl.New(acl.Config{Image: func() *meta.Image { return s.Image }})

	plain, transactional := record.Build(record.None, nil, record.Record{}), record.Build(record.None, &record.Producer{Transactional: true}, record.Record{})
	for name, c := range map[string]struct {
		topic meta.TopicID
		batch record.Batch
		txn   string
		want  error
	}{
		"its own":                        {orders.ID, transactional, "teller", nil},
		"an id that no batch is under":   {orders.ID, plain, "other", nil},
		"another's topic":                {audit.ID, transactional, "teller", kerr.TopicAuthorizationFailed},
		"another's id, before the topic": {audit.ID, transactional, "other", kerr.TransactionalIDAuthorizationFailed},
		"no topic":                       {meta.TopicID{9}, plain, "teller", kerr.UnknownTopicID},
	} {
		req := &kmsg.ProduceRequest{Version: produceTopicIDs, TransactionID: &c.txn, Topics: []kmsg.ProduceRequestTopic{
			{TopicID: c.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: plain}, {Partition: 1, Records: c.batch}}},
		}}
		var err error
		allocations := testing.AllocsPerRun(10, func() {
			client := judge.Client("User:billing", "10.0.0.1")
			err = cmp.Or(checkProduce(client, req), checkTopic(s.Image, client, req, &req.Topics[0]))
		})
		if !errors.Is(err, c.want) || err == nil && allocations > 0 {
			t.Errorf("%s: got %v after %v allocations, want %v", name, err, allocations, c.want)
		}
	}
}
