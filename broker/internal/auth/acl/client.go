package acl

import (
	"net/netip"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

// A Client is the sender of a request. The zero value may do everything.
type Client struct {
	judge *Authorizer // nil if no ACL binds the client
	subject
	addr   netip.Addr
	recent *recent // nil unless it comes from a Memo
}

// Client returns the client that has logged in as principal from the address host.
func (a *Authorizer) Client(principal auth.Principal, host string) Client {
	if a == nil || a.superUsers[principal] {
		return Client{}
	}
	return Client{judge: a, subject: subjectOf(principal), addr: parseAddr(host)}
}

func (c Client) rights(r Resource) operations {
	if c.judge == nil {
		return allOperations
	}
	return c.judge.rights(c.recent.on(c.judge.current(), &c, r))
}

// May reports whether the client may do op to r, and records nothing. It is for what
// the client did not ask for by name, such as the entries of a list.
func (c Client) May(op Operation, r Resource) bool { return c.rights(r).has(op) }

// Check is May for what the client has asked for. A denial is counted and logged, and
// wraps Kafka's error for the kind of resource. Its text leaves out r's name, since a
// client that gave a topic's id must not learn that.
func (c Client) Check(op Operation, r Resource) error {
	if c.May(op, r) {
		return nil
	}
	return c.judge.denials.note(c, op, r)
}

// MayWriteSomeTopic reports whether there could be a topic that the client may write to.
// Unlike the other checks, it may read every ACL of a topic.
func (c Client) MayWriteSomeTopic() bool {
	if c.judge == nil {
		return true
	}
	topics := &c.judge.current().kinds[topicKind]
	all := topics.wildcard.on(&c)
	return c.judge.rights(all).has(Write) || topics.names.allowsSome(&c, Write, all)
}

// Operations returns what the client may do to r, as the bit set that responses carry.
func (c Client) Operations(r Resource) int32 { return int32(c.rights(r) & kinds[r.kind].defined) }

// Rules returns the ACLs that bind the client now, or nil if none do. Its answers stay
// the same for as long as this address does. A Client never holds on to old ones.
func (c Client) Rules() *meta.ACLs {
	if c.judge == nil {
		return nil
	}
	return c.judge.image().ACLs()
}
