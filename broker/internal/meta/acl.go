package meta

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// ClusterResource is the one name that a resource of type cluster has.
	ClusterResource = "kafka-cluster"
	// Wildcard stands for every host and, as a literal name, for every resource of a type.
	Wildcard = "*"
	// TwoPhaseCommit is an operation of Kafka's that kmsg has no name for.
	TwoPhaseCommit kmsg.ACLOperation = 15
)

// ACL allows or denies a principal, from a host, one operation on the resources
// that a pattern covers. It is Kafka's ACL binding.
type ACL struct {
	Resource   kmsg.ACLResourceType
	Pattern    kmsg.ACLResourcePatternType // literal or prefixed
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
	Name       string
	Principal  string // such as User:billing; User:* is everyone
	Host       string // an address, a range in CIDR notation, or Wildcard
}

// The words that stand for an ACL's numbers wherever it is stored. They list
// all that an ACL may have.
var (
	resourceWords = words[kmsg.ACLResourceType]{
		kmsg.ACLResourceTypeTopic: "topic", kmsg.ACLResourceTypeGroup: "group", kmsg.ACLResourceTypeCluster: "cluster",
		kmsg.ACLResourceTypeTransactionalId: "transactional-id", kmsg.ACLResourceTypeDelegationToken: "delegation-token",
		kmsg.ACLResourceTypeUser: "user",
	}
	patternWords = words[kmsg.ACLResourcePatternType]{
		kmsg.ACLResourcePatternTypeLiteral: "literal", kmsg.ACLResourcePatternTypePrefixed: "prefixed",
	}
	operationWords = words[kmsg.ACLOperation]{
		kmsg.ACLOperationAll: "all", kmsg.ACLOperationRead: "read", kmsg.ACLOperationWrite: "write",
		kmsg.ACLOperationCreate: "create", kmsg.ACLOperationDelete: "delete", kmsg.ACLOperationAlter: "alter",
		kmsg.ACLOperationDescribe: "describe", kmsg.ACLOperationClusterAction: "cluster-action",
		kmsg.ACLOperationDescribeConfigs: "describe-configs", kmsg.ACLOperationAlterConfigs: "alter-configs",
		kmsg.ACLOperationIdempotentWrite: "idempotent-write", kmsg.ACLOperationCreateTokens: "create-tokens",
		kmsg.ACLOperationDescribeTokens: "describe-tokens", TwoPhaseCommit: "two-phase-commit",
	}
	permissionWords = words[kmsg.ACLPermissionType]{kmsg.ACLPermissionTypeDeny: "deny", kmsg.ACLPermissionTypeAllow: "allow"}
)

type words[N ~int8] map[N]string

func (w words[N]) number(word string) (N, error) {
	for n, known := range w {
		if known == word {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%q is not a word of an ACL: if a newer Firn wrote it, run that", word)
}

// ACLText is an ACL in words.
type ACLText struct {
	Resource   string `json:"resource"`
	Pattern    string `json:"pattern"`
	Name       string `json:"name"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  string `json:"operation"`
	Permission string `json:"permission"`
}

// Text has an empty word for a number that no ACL may have.
func (a ACL) Text() ACLText {
	return ACLText{
		Resource: resourceWords[a.Resource], Pattern: patternWords[a.Pattern], Name: a.Name,
		Principal: a.Principal, Host: a.Host, Operation: operationWords[a.Operation], Permission: permissionWords[a.Permission],
	}
}

// ACL fails on a word that it does not know: to skip a denial would be to allow.
func (t ACLText) ACL() (ACL, error) {
	a, errs := ACL{Name: t.Name, Principal: t.Principal, Host: t.Host}, [4]error{}
	a.Resource, errs[0] = resourceWords.number(t.Resource)
	a.Pattern, errs[1] = patternWords.number(t.Pattern)
	a.Operation, errs[2] = operationWords.number(t.Operation)
	a.Permission, errs[3] = permissionWords.number(t.Permission)
	return a, errors.Join(errs[:]...)
}

// Check refuses, with Kafka's error, an ACL that cannot be stored.
func (a ACL) Check() error {
	invalid := func(format string, args ...any) error { return Refuse(kerr.InvalidRequest, format, args...) }
	_, badRange := netip.ParsePrefix(a.Host)
	switch text := a.Text(); {
	case text.Resource == "":
		return invalid("an ACL cannot have the resource type %s", a.Resource)
	case text.Pattern == "":
		return invalid("an ACL's pattern type is LITERAL or PREFIXED, not %s", a.Pattern)
	case text.Operation == "":
		return invalid("an ACL cannot have the operation %s; ALL stands for every one", a.Operation)
	case text.Permission == "":
		return invalid("an ACL's permission is ALLOW or DENY, not %s", a.Permission)
	case a.Resource == kmsg.ACLResourceTypeCluster && a.Name != ClusterResource:
		return invalid("the cluster's name in an ACL is %s, not %q", ClusterResource, a.Name)
	case a.Name == "":
		return invalid("an ACL's resource name must not be empty; %s stands for every name", Wildcard)
	case !strings.Contains(a.Principal, ":"):
		return invalid("principal %q lacks its type: write User:%s", a.Principal, a.Principal)
	case a.Host == "":
		return invalid("an ACL's host must not be empty; %s stands for every host", Wildcard)
	case strings.Contains(a.Host, "/") && badRange != nil:
		return invalid("host %q is not a range such as 10.0.0.0/8", a.Host)
	}
	return checkText(kerr.InvalidRequest, "an ACL's resource name, principal and host", a.Name, a.Principal, a.Host)
}

func (a ACL) compare(b ACL) int {
	if order := cmp.Or(cmp.Compare(a.Resource, b.Resource), strings.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern)); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Principal, b.Principal), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

// key holds the whole ACL, since etcd reports a deletion by its key alone.
func (a ACL) key() string {
	t := a.Text()
	return strings.Join([]string{aclsDir, t.Resource, t.Pattern, escape(t.Name), escape(t.Principal), escape(t.Host), t.Operation, t.Permission}, "/")
}

func parseACL(path string) (ACL, error) {
	const count = 7
	parts := strings.Split(path, "/")
	if len(parts) != count {
		return ACL{}, fmt.Errorf("an ACL has %d parts, not %d", count, len(parts))
	}
	t, errs := ACLText{Resource: parts[0], Pattern: parts[1], Operation: parts[5], Permission: parts[6]}, [3]error{}
	t.Name, errs[0] = unescape(parts[2])
	t.Principal, errs[1] = unescape(parts[3])
	t.Host, errs[2] = unescape(parts[4])
	a, err := t.ACL()
	return a, errors.Join(err, errors.Join(errs[:]...))
}

// ACLs is all the ACLs of a cluster.
type ACLs struct{ set[ACL, struct{}] }

// ACLs is never nil, and keeps its address from image to image until an ACL changes.
func (im *Image) ACLs() *ACLs { return im.acls }

// All yields the ACLs in order of resource type, name and pattern type, and then
// of principal.
func (s *ACLs) All() iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		s.entries.walk(func(a ACL, _ struct{}) bool { return yield(a) })
	}
}

// Since yields the ACLs that were added (true) and removed (false) between last
// and s, in the order of All. If one image led to the other, it takes time in
// proportion to their number.
func (s *ACLs) Since(last *ACLs) iter.Seq2[ACL, bool] {
	return func(yield func(ACL, bool) bool) { s.entries.since(last.entries, yield) }
}

// AddACLs stores those of at most SetBatch ACLs, distinct and checked, that im lacks.
func (im *Image) AddACLs(acls []ACL) (Change, error) {
	c := im.acls.edit()
	for _, a := range acls {
		if !c.has(a) {
			c.put(a, struct{}{})
		}
	}
	return c.finish(aclsDir, "ACLs")
}

// RemoveACLs deletes those of at most SetBatch distinct ACLs that im has.
func (im *Image) RemoveACLs(acls []ACL) (Change, error) {
	c := im.acls.edit()
	for _, a := range acls {
		c.remove(a)
	}
	return c.finish(aclsDir, "ACLs")
}
