package acl

import (
	"maps"
	"net/netip"
	"slices"
	"sort"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// A verdict is what some ACLs say together.
type verdict struct{ allow, deny operations }

func (v verdict) and(w verdict) verdict { return verdict{v.allow | w.allow, v.deny | w.deny} }

func (v verdict) rights() operations { return v.allow &^ v.deny }

// hosts is the addresses that an ACL is for. The zero value has none.
type hosts struct {
	all    bool
	within netip.Prefix
}

// parseHosts takes the wildcard, an address or a range. Anything else matches no
// client, as in Kafka, which looks up no names.
func parseHosts(text string) hosts {
	if text == meta.Wildcard {
		return hosts{all: true}
	}
	if addr := parseAddr(text); addr.IsValid() {
		return hosts{within: netip.PrefixFrom(addr, addr.BitLen())}
	}
	within, _ := netip.ParsePrefix(text)
	return hosts{within: within}
}

// parseAddr gives the same value for every spelling of an address, and zero for other text.
func parseAddr(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// A rule is a verdict for some hosts.
type rule struct {
	hosts
	verdict
}

// rules belong to one pattern.
type rules []rule

func (rs rules) with(r rule) rules {
	if last := len(rs) - 1; last >= 0 && rs[last].hosts == r.hosts {
		rs[last].verdict = rs[last].and(r.verdict)
		return rs
	}
	return append(rs, r)
}

func (rs rules) from(addr netip.Addr) (v verdict) {
	for i := range rs {
		if r := &rs[i]; r.all || r.within.Contains(addr) {
			v = v.and(r.verdict)
		}
	}
	return v
}

// patterns finds the rules for a name among those of one kind of resource.
type patterns struct {
	wildcard rules
	literal  map[string]rules
	prefixed map[string]rules // until seal has made prefixes of them
	prefixes []prefix         // in order of text
}

type prefix struct {
	text   string
	rules  rules
	parent int // the longest other prefix that text begins with, or -1
}

func (p *patterns) add(how kmsg.ACLResourcePatternType, name string, r rule) {
	into := &p.literal
	switch {
	case how == kmsg.ACLResourcePatternTypePrefixed:
		into = &p.prefixed
	case name == meta.Wildcard:
		p.wildcard = p.wildcard.with(r)
		return
	}
	if *into == nil {
		*into = map[string]rules{}
	}
	(*into)[name] = (*into)[name].with(r)
}

// seal follows the last add.
func (p *patterns) seal() {
	for i, text := range slices.Sorted(maps.Keys(p.prefixed)) {
		p.prefixes = append(p.prefixes, prefix{text, p.prefixed[text], p.longestFrom(i-1, text)})
	}
	p.prefixed = nil
}

// longestFrom returns the longest prefix of name, or -1, given the last that does not
// sort after name. Whatever sorts between a name and its prefix begins with that prefix
// too, so the one sought is that last one or among its parents.
func (p *patterns) longestFrom(last int, name string) int {
	for last >= 0 && !strings.HasPrefix(name, p.prefixes[last].text) {
		last = p.prefixes[last].parent
	}
	return last
}

// on returns the verdict on one name.
func (p *patterns) on(name string, addr netip.Addr) verdict {
	return p.under(name, addr).and(p.literal[name].from(addr))
}

// under returns the verdict that holds for every name that begins with stem.
func (p *patterns) under(stem string, addr netip.Addr) verdict {
	v := p.wildcard.from(addr)
	last := sort.Search(len(p.prefixes), func(i int) bool { return p.prefixes[i].text > stem }) - 1
	for i := p.longestFrom(last, stem); i >= 0; i = p.prefixes[i].parent {
		v = v.and(p.prefixes[i].rules.from(addr))
	}
	return v
}
