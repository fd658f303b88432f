// Package acl decides what a client may do, by the rules of Kafka's StandardAuthorizer:
//
//   - A super user may do everything.
//   - An ACL applies if its principal is the client's or User:*, its host covers the
//     client's address, and its pattern is the resource's name, a prefix of it, or *.
//   - An operation needs an ACL that allows or implies it, and none that denies it.
//   - A resource that no ACL's pattern matches, whatever the principal, is open to all
//     under allow.everyone.if.no.acl.found.
//
// While the ACLs stay the same, a check shares no lock with other clients and allocates nothing.
package acl

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

// Config is what an Authorizer goes by.
type Config struct {
	// Image returns the cluster's current state. Every check calls it.
	Image        func() *meta.Image
	SuperUsers   []string // principals
	AllowIfNoACL bool
	// Logger hears of denials. Nil discards them.
	Logger *slog.Logger
}

// An Authorizer is safe for concurrent use. A nil one allows everything.
type Authorizer struct {
	image        func() *meta.Image
	superUsers   map[auth.Principal]bool
	allowIfNoACL bool
	denials      *denials

	index    atomic.Pointer[index]
	indexing sync.Mutex // lets the checks that find the index old share one successor
}

// New returns an Authorizer that follows the ACLs of cfg.Image.
func New(cfg Config) *Authorizer {
	a := &Authorizer{
		image: cfg.Image, superUsers: map[auth.Principal]bool{}, allowIfNoACL: cfg.AllowIfNoACL,
		denials: newDenials(cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))),
	}
	a.index.Store(&index{source: meta.Empty().ACLs()})
	for _, principal := range cfg.SuperUsers {
		a.superUsers[auth.Principal(principal)] = true
	}
	return a
}

// rights returns all that a verdict leaves a client free to do.
func (a *Authorizer) rights(v verdict) operations {
	if a.allowIfNoACL && !v.governed {
		return allOperations
	}
	return v.allow &^ v.deny
}

// current returns an index no older than the call. A check would rather wait for
// one than honour an ACL whose deletion this broker has acknowledged.
func (a *Authorizer) current() *index {
	if x := a.index.Load(); x.source == a.image().ACLs() {
		return x
	}
	a.indexing.Lock()
	defer a.indexing.Unlock()
	x, source := a.index.Load(), a.image().ACLs()
	if x.source != source {
		x = x.following(source)
		a.index.Store(x)
	}
	return x
}
