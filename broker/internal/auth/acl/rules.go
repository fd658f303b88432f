package acl

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

// A subject is a principal with its hash. Principals begin alike, so a search by their
// text would be most of a check's time.
type subject struct {
	hash      uint64
	principal auth.Principal
}

var subjectSeed = maphash.MakeSeed()

func subjectOf(p auth.Principal) subject { return subject{maphash.String(subjectSeed, string(p)), p} }

// everyone stands for all principals.
var everyone = subjectOf("User:*")

// A verdict is what some ACLs say to a client.
type verdict struct {
	allow, deny operations
	// governed is set if there was any ACL, even one for other clients.
	governed bool
}

func (v verdict) and(w verdict) verdict {
	return verdict{v.allow | w.allow, v.deny | w.deny, v.governed || w.governed}
}

// A rule is an ACL without its pattern.
type rule struct {
	subject
	anyHost     bool
	hosts       netip.Prefix
	allow, deny operations
}

// newRule takes the wildcard, an address or a range as the host. Anything else matches
// no client, as in Kafka, which looks up no names.
func newRule(a meta.ACL) rule {
	r := rule{subject: subjectOf(auth.Principal(a.Principal)), anyHost: a.Host == meta.Wildcard, hosts: parseHosts(a.Host)}
	if a.Permission == kmsg.ACLPermissionTypeAllow {
		r.allow = named(a.Operation) | implied(a.Operation)
	} else {
		r.deny = named(a.Operation)
	}
	return r
}

// parseHosts reads an address or a range. Clients of IPv4 have addresses of that family,
// so a range of them in IPv6's notation is put into it too.
func parseHosts(text string) netip.Prefix {
	if addr := parseAddr(text); addr.IsValid() {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	hosts, _ := netip.ParsePrefix(text)
	if first := hosts.Masked().Addr(); first.Is4In6() {
		return netip.PrefixFrom(first.Unmap(), hosts.Bits()-(128-32))
	}
	return hosts
}

// parseAddr gives the same value for every spelling of an address, and zero for other text.
func parseAddr(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// rules are those of one pattern, in order of hash. Two are equal if their ACLs
// differ only in how they spell a host.
type rules []rule

// changed returns a copy that has each rule so many times more, or less. It uses up changes.
func (rs rules) changed(changes map[rule]int) rules {
	next := make(rules, 0, len(rs)+len(changes))
	for _, r := range rs {
		if changes[r] < 0 {
			changes[r]++
		} else {
			next = append(next, r)
		}
	}
	for r, n := range changes {
		for range n {
			next = append(next, r)
		}
	}
	slices.SortFunc(next, func(a, b rule) int { return cmp.Compare(a.hash, b.hash) })
	return next
}

func (rs rules) on(c *Client) verdict {
	if len(rs) == 0 {
		return verdict{}
	}
	v := verdict{governed: true}
	for _, s := range [...]subject{c.subject, everyone} {
		i := sort.Search(len(rs), func(i int) bool { return rs[i].hash >= s.hash })
		for ; i < len(rs) && rs[i].hash == s.hash; i++ {
			if r := &rs[i]; r.principal == s.principal && (r.anyHost || r.hosts.Contains(c.addr)) {
				v.allow, v.deny = v.allow|r.allow, v.deny|r.deny
			}
		}
	}
	return v
}
