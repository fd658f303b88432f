package acl

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

const (
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
	all      = kmsg.ACLOperationAll

	billing = "User:billing"
	admin   = "User:admin"
	host    = "10.0.0.1"
)

// A rig is an Authorizer whose one super user is admin, and the store that it follows.
type rig struct {
	*Authorizer
	store *metatest.Store
}

func newRig(cfg Config, acls ...meta.ACL) rig {
	store := metatest.New()
	cfg.Image, cfg.SuperUsers = func() *meta.Image { return store.Image }, []string{admin}
	r := rig{New(cfg), store}
	r.add(acls...)
	return r
}

func (r rig) add(acls ...meta.ACL) {
	for batch := range slices.Chunk(acls, meta.SetBatch) {
		change, err := r.store.Image.AddACLs(batch)
		if err != nil {
			panic(err)
		}
		r.store.Commit(change)
	}
}

func (r rig) remove(a meta.ACL) {
	change, _ := r.store.Image.RemoveACLs([]meta.ACL{a}) // only growth is refused
	r.store.Commit(change)
}

// onTopic is an ACL for billing, from any host.
func onTopic(permission kmsg.ACLPermissionType, op Operation, pattern kmsg.ACLResourcePatternType, name string) meta.ACL {
	return meta.ACL{
		Resource: kmsg.ACLResourceTypeTopic, Pattern: pattern, Name: name,
		Principal: billing, Host: meta.Wildcard, Operation: op, Permission: permission,
	}
}
