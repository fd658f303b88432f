package acl

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// An index is one set of ACLs, arranged so that a check reads only those of its resource
// and its principal. It never changes.
type index struct {
	source *meta.ACLs
	serial uint64 // one more than its predecessor's
	kinds  [len(kinds)]struct {
		wildcard rules
		names    *node
	}
}

// A pattern is the part of an ACL that says which resources it is for.
type pattern struct {
	Resource
	prefixed bool
}

// following returns the index of source. It redoes only the patterns whose ACLs differ.
func (x index) following(source *meta.ACLs) *index {
	changes := map[pattern]map[rule]int{}
	for a, added := range source.Since(x.source) {
		k, asked := kindOf(a.Resource)
		if !asked {
			continue
		}
		p := pattern{Resource{k, a.Name}, a.Pattern == kmsg.ACLResourcePatternTypePrefixed}
		if changes[p] == nil {
			changes[p] = map[rule]int{}
		}
		if added {
			changes[p][newRule(a)]++
		} else {
			changes[p][newRule(a)]--
		}
	}
	for p, some := range changes {
		switch of := &x.kinds[p.kind]; {
		case p.prefixed:
			of.names = of.names.edited(p.name, func(n *node) { n.prefixed = n.prefixed.changed(some) })
		case p.name == meta.Wildcard:
			of.wildcard = of.wildcard.changed(some)
		default:
			of.names = of.names.edited(p.name, func(n *node) { n.literal = n.literal.changed(some) })
		}
	}
	x.source = source
	x.serial++
	return &x
}

func (x *index) on(c *Client, r Resource) verdict {
	of := &x.kinds[r.kind]
	return of.wildcard.on(c).and(of.names.on(c, r.name))
}
