package acl

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

// A model reads every ACL for every question.
type model struct {
	acls         []meta.ACL
	allowIfNoACL bool
}

// covered has, for each host of an ACL, the clients that it is for.
var covered = map[string][]string{
	"*":                   clientHosts,
	"10.0.0.1":            {"10.0.0.1"},
	"10.0.0.0/30":         {"10.0.0.1", "10.0.0.2"},
	"0.0.0.0/0":           {"10.0.0.1", "10.0.0.2", "10.0.1.1"},
	"0:0:0:0:0:0:0:1":     {"::1"},
	"fe80::/10":           {"fe80::1%eth0"},
	"::1":                 {"::1"},
	"::ffff:10.0.0.2":     {"10.0.0.2"},
	"::ffff:10.0.1.0/120": {"10.0.1.1"},
	"localhost":           nil,
}

var (
	clientHosts = []string{"10.0.0.1", "10.0.0.2", "10.0.1.1", "::1", "fe80::1%eth0", ""}
	aclHosts    = append(slices.Sorted(maps.Keys(covered)), "*", "*", "*", "*", "*")
	asked       = []Operation{Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite}
)

func (m model) may(principal, host string, op Operation, r Resource) bool {
	var governed, allowed, denied bool
	for _, a := range m.acls {
		matches := a.Pattern == literal && (a.Name == r.name || a.Name == "*") || a.Pattern == prefixed && strings.HasPrefix(r.name, a.Name)
		if a.Resource != kinds[r.kind].wire || !matches {
			continue
		}
		governed = true
		if a.Principal != principal && a.Principal != "User:*" || !slices.Contains(covered[a.Host], host) {
			continue
		}
		names := a.Operation == op || a.Operation == all
		implies := op == Describe && slices.Contains([]Operation{Read, Write, Delete, Alter}, a.Operation) ||
			op == DescribeConfigs && a.Operation == AlterConfigs
		allowed = allowed || a.Permission == allow && (names || implies)
		denied = denied || a.Permission == deny && names
	}
	return principal == admin || !governed && m.allowIfNoACL || allowed && !denied
}

// mayWriteSomeTopic tries each name that an ACL has, and one that only begins so.
func (m model) mayWriteSomeTopic(principal, host string) bool {
	names := []string{"z"}
	for _, a := range m.acls {
		names = append(names, a.Name, a.Name+"z")
	}
	return slices.ContainsFunc(names, func(name string) bool { return m.may(principal, host, Write, Topic(name)) })
}

// Few letters make names that begin with each other.
var names = rapid.StringOfN(rapid.RuneFrom([]rune("ab*")), 1, 4, -1)

var acls = rapid.Custom(func(t *rapid.T) meta.ACL {
	a := meta.ACL{
		Resource: rapid.SampledFrom([]kmsg.ACLResourceType{
			kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup,
			kmsg.ACLResourceTypeCluster, kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeUser,
		}).Draw(t, "type"),
		Pattern:    rapid.SampledFrom([]kmsg.ACLResourcePatternType{prefixed, literal}).Draw(t, "pattern"),
		Name:       names.Draw(t, "name"),
		Principal:  rapid.SampledFrom([]string{billing, "User:*", "User:reader", admin, "Group:billing"}).Draw(t, "principal"),
		Host:       rapid.SampledFrom(aclHosts).Draw(t, "host"),
		Operation:  rapid.SampledFrom(append([]Operation{Write, all}, asked...)).Draw(t, "operation"),
		Permission: rapid.SampledFrom([]kmsg.ACLPermissionType{allow, deny}).Draw(t, "permission"),
	}
	if a.Resource == kmsg.ACLResourceTypeCluster {
		a.Name = meta.ClusterResource
	}
	return a
})

func TestTheIndexAgreesWithAScanOfEveryACL(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := model{rapid.SliceOfNDistinct(acls, 0, 60, rapid.ID).Draw(t, "acls"), rapid.Bool().Draw(t, "allowIfNoACL")}
		r := newRig(Config{AllowIfNoACL: m.allowIfNoACL}, m.acls...)
		resources := []Resource{Cluster, Topic("")}
		for _, name := range rapid.SliceOfN(names, 4, 4).Draw(t, "names") {
			resources = append(resources, Topic(name), Topic(name+"a"), Group(name), TransactionalID(name))
		}
		m.compare(t, r, resources)

		// The index follows changes, and leaves the old one as it was for the checks under way.
		old, first := r.current(), m
		gone := rapid.IntRange(0, len(m.acls)).Draw(t, "gone")
		for _, a := range m.acls[:gone] {
			r.remove(a)
		}
		more := rapid.SliceOfNDistinct(acls, 0, 5, rapid.ID).Draw(t, "more")
		r.add(more...)
		m.acls = slices.Concat(m.acls[gone:], more)
		m.compare(t, r, resources)
		for _, resource := range resources {
			c := r.Client(billing, host)
			if r.rights(old.on(&c, resource)).has(Write) != first.may(billing, host, Write, resource) {
				t.Fatalf("the old index has changed its mind on %v", resource)
			}
		}

		for _, a := range m.acls {
			r.remove(a)
		}
		for _, of := range r.current().kinds {
			if of.names != nil || len(of.wildcard) > 0 {
				t.Fatalf("with no ACL left, the index holds %+v", of)
			}
		}
	})
}

func (m model) compare(t *rapid.T, r rig, resources []Resource) {
	for _, principal := range []string{billing, admin, "User:stranger"} {
		for _, host := range clientHosts {
			c := r.Client(auth.Principal(principal), host)
			if got := c.MayWriteSomeTopic(); got != m.mayWriteSomeTopic(principal, host) {
				t.Fatalf("%s from %q may write some topic: %v", principal, host, got)
			}
			for _, resource := range resources {
				for _, op := range asked {
					if got := c.May(op, resource); got != m.may(principal, host, op, resource) {
						t.Fatalf("%s from %q may %s %v: %v", principal, host, op, resource, got)
					}
				}
			}
		}
	}
}
