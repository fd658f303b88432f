package acl

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// An Operation is what a request does to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// operations is a set, with the bits that responses use for one.
type operations int32

const (
	noOperations  operations = 0
	allOperations operations = -1
)

func (s operations) has(op Operation) bool { return s&(1<<op) != 0 }

// named returns the operations that an ACL for op names.
func named(op Operation) operations {
	if op == kmsg.ACLOperationAll {
		return allOperations
	}
	return 1 << op
}

// implied returns what is allowed along with op. A denial implies nothing.
func implied(op Operation) operations {
	switch op {
	case Read, Write, Delete, Alter:
		return 1 << Describe
	case AlterConfigs:
		return 1 << DescribeConfigs
	}
	return noOperations
}

// A Resource is what a request wants access to. It need not exist.
type Resource struct {
	kind kind
	name string
}

// Cluster is the one resource of its kind, under Kafka's name for it.
var Cluster = Resource{clusterKind, meta.ClusterResource}

// Topic returns the resource for a topic's name.
func Topic(name string) Resource { return Resource{topicKind, name} }

// Group returns the resource for a group's id.
func Group(id string) Resource { return Resource{groupKind, id} }

// TransactionalID returns the resource for a transactional id.
func TransactionalID(id string) Resource { return Resource{transactionKind, id} }

// A kind is a type of resource that requests ask about, and an index of kinds.
type kind uint8

const (
	topicKind kind = iota
	groupKind
	clusterKind
	transactionKind
)

const (
	configurable = 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs
	alterable    = configurable | 1<<Create | 1<<Alter
)

var kinds = [...]struct {
	wire    kmsg.ACLResourceType
	noun    string
	refusal *kerr.Error
	defined operations // those that Kafka reports on
}{
	topicKind:       {kmsg.ACLResourceTypeTopic, "topic", kerr.TopicAuthorizationFailed, alterable | 1<<Read | 1<<Write | 1<<Delete},
	groupKind:       {kmsg.ACLResourceTypeGroup, "group", kerr.GroupAuthorizationFailed, configurable | 1<<Read | 1<<Delete},
	clusterKind:     {kmsg.ACLResourceTypeCluster, "cluster", kerr.ClusterAuthorizationFailed, alterable | 1<<ClusterAction | 1<<IdempotentWrite},
	transactionKind: {kmsg.ACLResourceTypeTransactionalId, "transactional id", kerr.TransactionalIDAuthorizationFailed, 1<<Describe | 1<<Write},
}

// kindOf reports false for the types that ACLs may name and no request asks about.
func kindOf(wire kmsg.ACLResourceType) (kind, bool) {
	for k := range kinds {
		if kinds[k].wire == wire {
			return kind(k), true
		}
	}
	return 0, false
}
