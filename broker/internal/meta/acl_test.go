package meta_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func TestWhatAnACLMayNotHave(t *testing.T) {
	for words, spoil := range map[string]func(*meta.ACL){
		"resource type ANY":       func(a *meta.ACL) { a.Resource = kmsg.ACLResourceTypeAny },
		"not MATCH":               func(a *meta.ACL) { a.Pattern = kmsg.ACLResourcePatternTypeMatch },
		"operation UNKNOWN":       func(a *meta.ACL) { a.Operation = 99 },
		"ALLOW or DENY":           func(a *meta.ACL) { a.Permission = kmsg.ACLPermissionTypeAny },
		"is kafka-cluster":        func(a *meta.ACL) { a.Resource = kmsg.ACLResourceTypeCluster },
		"name must not be empty":  func(a *meta.ACL) { a.Name = "" },
		"host must not be empty":  func(a *meta.ACL) { a.Host = "" },
		"write User:billing":      func(a *meta.ACL) { a.Principal = "billing" },
		"not a range":             func(a *meta.ACL) { a.Host = "10.0.0.0/33" },
		"UTF-8":                   func(a *meta.ACL) { a.Name = "\xff" },
		"1024 bytes in all, not ": func(a *meta.ACL) { a.Name = strings.Repeat("n", 1025-len(a.Principal+a.Host)) },
	} {
		a := allowance(strings.Repeat("n", 1011))
		if err := a.Check(); err != nil {
			t.Fatal(err)
		}
		spoil(&a)
		if err := a.Check(); !errors.Is(err, kerr.InvalidRequest) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestAFilterOfMatchFindsTheACLsThatBearOnAName(t *testing.T) {
	prefixed := func(name string) meta.ACL {
		a := allowance(name)
		a.Pattern = kmsg.ACLResourcePatternTypePrefixed
		return a
	}
	bearing := []meta.ACL{allowance("*"), prefixed("ord"), allowance("orders"), prefixed("orders")}
	s := metatest.New()
	s.Commit(must(s.Image.AddACLs(append([]meta.ACL{allowance("ord"), prefixed("*"), prefixed("orders-eu")}, bearing...))))
	got := slices.Collect(s.Image.ACLs().Matching(meta.ACLFilter{
		Resource: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeMatch, Name: new("orders"),
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}))
	if !slices.Equal(got, bearing) {
		t.Errorf("got %+v", got)
	}
}

func TestAFilterForOneNameFindsWhatAScanWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := metatest.New()
		s.Commit(must(s.Image.AddACLs(rapid.SliceOfNDistinct(someACL, 1, meta.SetBatch, rapid.ID).Draw(t, "acls"))))
		like := someACL.Draw(t, "like")
		want := slices.DeleteFunc(slices.Collect(s.Image.ACLs().All()), func(a meta.ACL) bool {
			return a.Resource != like.Resource || a.Name != like.Name || a.Permission != like.Permission
		})
		got := slices.Collect(s.Image.ACLs().Matching(meta.ACLFilter{
			Resource: like.Resource, Pattern: kmsg.ACLResourcePatternTypeAny, Name: &like.Name, Operation: kmsg.ACLOperationAny, Permission: like.Permission,
		}))
		if !slices.Equal(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	})
}
