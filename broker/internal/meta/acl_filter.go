package meta

import (
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACLFilter selects ACLs as Kafka's binding filter does. ANY and nil take every
// value. Nothing is implied: READ does not select ALL, nor User:billing User:*.
type ACLFilter struct {
	Resource kmsg.ACLResourceType
	// Pattern may also be MATCH, for the ACLs that bear on the resource called Name.
	Pattern               kmsg.ACLResourcePatternType
	Operation             kmsg.ACLOperation
	Permission            kmsg.ACLPermissionType
	Name, Principal, Host *string
}

// anyNumber is ANY in each of Kafka's four enumerations.
const anyNumber = 1

func (w words[N]) selects(n N) bool { return n == anyNumber || w[n] != "" }

// Check refuses, with Kafka's error, a filter with a number that means nothing.
func (f ACLFilter) Check() error {
	if resourceWords.selects(f.Resource) && (patternWords.selects(f.Pattern) || f.Pattern == kmsg.ACLResourcePatternTypeMatch) &&
		operationWords.selects(f.Operation) && permissionWords.selects(f.Permission) {
		return nil
	}
	return Refuse(kerr.InvalidRequest, "the filter's resource type (%d), pattern type (%d), operation (%d) or permission (%d) is unknown",
		f.Resource, f.Pattern, f.Operation, f.Permission)
}

func (f ACLFilter) matches(a ACL) bool {
	return takesNumber(f.Resource, a.Resource) && takesNumber(f.Operation, a.Operation) && takesNumber(f.Permission, a.Permission) &&
		takesText(f.Principal, a.Principal) && takesText(f.Host, a.Host) && f.matchesPattern(a)
}

func (f ACLFilter) matchesPattern(a ACL) bool {
	switch {
	case f.Pattern != kmsg.ACLResourcePatternTypeMatch:
		return takesNumber(f.Pattern, a.Pattern) && takesText(f.Name, a.Name)
	case f.Name == nil:
		return true
	case a.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.Name, a.Name)
	}
	return a.Name == *f.Name || a.Name == Wildcard
}

func takesNumber[N ~int8](filter, n N) bool      { return filter == anyNumber || filter == n }
func takesText(filter *string, text string) bool { return filter == nil || *filter == text }

// Matching yields the ACLs that f selects, in the order of All. If f names one
// resource, it visits only the ACLs of that name.
func (s *ACLs) Matching(f ACLFilter) iter.Seq[ACL] {
	var first ACL
	narrow := f.Resource != kmsg.ACLResourceTypeAny && f.Name != nil && f.Pattern != kmsg.ACLResourcePatternTypeMatch
	if narrow {
		first = ACL{Resource: f.Resource, Name: *f.Name}
	}
	return func(yield func(ACL) bool) {
		s.entries.walkFrom(first, func(a ACL, _ struct{}) bool {
			past := narrow && (a.Resource != first.Resource || a.Name != first.Name)
			return !past && (!f.matches(a) || yield(a))
		})
	}
}
