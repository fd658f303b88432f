package acl

import (
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

// everyone is the principal that stands for all.
const everyone auth.Principal = "User:*"

// A book holds the ACLs of one principal.
type book [len(kinds)]patterns

func (b *book) seal() {
	for k := range b {
		b[k].seal()
	}
}

// An index is one set of ACLs, arranged so that a check reads only those of its
// principal and its resource. It never changes.
type index struct {
	source *meta.ACLs
	books  map[auth.Principal]*book
	shared *book // everyone's
	// claimed allows something for each pattern that has any ACL. It is nil unless the
	// resources without one are open to all.
	claimed *book
}

// blank is the book of a principal that no ACL names.
var blank = new(book)

func newIndex(source *meta.ACLs, allowIfNoACL bool) *index {
	x := &index{source: source, books: map[auth.Principal]*book{}}
	if allowIfNoACL {
		x.claimed = new(book)
	}
	for a := range source.All() {
		x.add(a)
	}
	for _, b := range x.books {
		b.seal()
	}
	if allowIfNoACL {
		x.claimed.seal()
	}
	x.shared = x.book(everyone)
	return x
}

func (x *index) add(a meta.ACL) {
	k, asked := kindOf(a.Resource)
	if !asked {
		return
	}
	r := rule{parseHosts(a.Host), verdict{deny: named(a.Operation)}}
	if a.Permission == kmsg.ACLPermissionTypeAllow {
		r.verdict = verdict{allow: named(a.Operation) | implied(a.Operation)}
	}
	principal := auth.Principal(a.Principal)
	if x.books[principal] == nil {
		x.books[principal] = new(book)
	}
	x.books[principal][k].add(a.Pattern, a.Name, r)
	if x.claimed != nil {
		x.claimed[k].add(a.Pattern, a.Name, rule{hosts{all: true}, verdict{allow: allOperations}})
	}
}

func (x *index) book(p auth.Principal) *book {
	if b := x.books[p]; b != nil {
		return b
	}
	return blank
}

// rights returns all that a client may do to r.
func (x *index) rights(p auth.Principal, addr netip.Addr, r Resource) operations {
	v := x.book(p)[r.kind].on(r.name, addr).and(x.shared[r.kind].on(r.name, addr))
	if v == (verdict{}) && x.claimed != nil && x.claimed[r.kind].on(r.name, addr) == (verdict{}) {
		return allOperations
	}
	return v.rights()
}

// somewhere reports whether there is a name of kind k that a client may do op to.
func (x *index) somewhere(p auth.Principal, addr netip.Addr, op Operation, k kind) bool {
	if x.claimed != nil && len(x.claimed[k].wildcard) == 0 {
		return true
	}
	own, shared := &x.book(p)[k], &x.shared[k]
	// Literal denials can never cover all that a wildcard or a prefix allows.
	under := func(stem string) bool { return own.under(stem, addr).and(shared.under(stem, addr)).rights().has(op) }
	for _, some := range []*patterns{own, shared} {
		for i := range some.prefixes {
			if under(some.prefixes[i].text) {
				return true
			}
		}
		for name := range some.literal {
			if x.rights(p, addr, Resource{k, name}).has(op) {
				return true
			}
		}
	}
	return under("")
}
