package meta_test

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func allowance(topic string) meta.ACL {
	return meta.ACL{
		Resource: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: topic,
		Principal: "User:billing", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}
}

func limit(user string, rate float64) []meta.QuotaChange {
	return []meta.QuotaChange{{Entity: meta.Entity{User: meta.QuotaName{Name: user}}, Set: meta.Quota{"rate": rate}}}
}

// Some of these texts would be taken for others, or for parts of a key, if they were not escaped.
var (
	texts = rapid.SampledFrom([]string{"a", "a/", "a/b", "a%2Fb", "*", "%2A", "..", "\x00", "é"})

	someACL = rapid.Custom(func(t *rapid.T) meta.ACL {
		return meta.ACL{
			Resource:   kmsg.ACLResourceType(rapid.IntRange(2, 3).Draw(t, "resource")),
			Pattern:    kmsg.ACLResourcePatternType(rapid.IntRange(3, 4).Draw(t, "pattern")),
			Operation:  kmsg.ACLOperation(rapid.IntRange(2, 15).Draw(t, "operation")),
			Permission: kmsg.ACLPermissionType(rapid.IntRange(2, 3).Draw(t, "permission")),
			Name:       texts.Draw(t, "name"), Principal: "User:" + texts.Draw(t, "principal"), Host: rapid.SampledFrom([]string{"*", "::/0"}).Draw(t, "host"),
		}
	})
	quotaName = rapid.OneOf(rapid.Just(meta.QuotaName{}), rapid.Just(meta.QuotaName{Default: true}),
		rapid.Map(texts, func(name string) meta.QuotaName { return meta.QuotaName{Name: name} }))
)

// sets is what the three sets of an image hold, in plain maps.
type sets struct {
	acls       map[meta.ACL]bool
	quotas     map[limitOf]float64
	iterations map[[2]string]int // by user and mechanism
}

type limitOf struct {
	meta.Entity
	key string
}

func setsOf(t *rapid.T, im *meta.Image) sets {
	s, entities, users := sets{map[meta.ACL]bool{}, map[limitOf]float64{}, map[[2]string]int{}}, map[meta.Entity]bool{}, map[string]bool{}
	for a := range im.ACLs().All() {
		s.acls[a] = true
	}
	for e := range im.Quotas().All() {
		for key, rate := range im.Quotas().Of(e) {
			s.quotas[limitOf{e, key}], entities[e] = rate, true
		}
	}
	for name := range im.Users().Names() {
		for mechanism, c := range im.Users().Of(name) {
			s.iterations[[2]string{name, mechanism}], users[name] = c.Iterations, true
		}
	}
	if im.ACLs().Len() != len(s.acls) || im.Quotas().Len() != len(entities) || im.Users().Len() != len(users) {
		t.Fatalf("%d ACLs, %d quotas and %d users are counted in %+v", im.ACLs().Len(), im.Quotas().Len(), im.Users().Len(), s)
	}
	return s
}

// planSetChange draws a change to a set of im, and what it should do once it commits.
func planSetChange(t *rapid.T, im *meta.Image) (meta.Change, func(sets)) {
	key, n := rapid.SampledFrom([]string{"x", "y"}).Draw(t, "key"), rapid.IntRange(0, 2).Draw(t, "value")
	acls := rapid.SliceOfNDistinct(rapid.OneOf(someACL, rapid.SampledFrom(slices.AppendSeq([]meta.ACL{allowance("a")}, im.ACLs().All()))), 1, 8, rapid.ID).Draw(t, "acls")
	switch rapid.IntRange(0, 3).Draw(t, "change") {
	case 0:
		return must(im.AddACLs(acls)), func(s sets) {
			for _, a := range acls {
				s.acls[a] = true
			}
		}
	case 1:
		return must(im.RemoveACLs(acls)), func(s sets) {
			maps.DeleteFunc(s.acls, func(a meta.ACL, _ bool) bool { return slices.Contains(acls, a) })
		}
	case 2:
		e := meta.Entity{User: quotaName.Draw(t, "user"), ClientID: quotaName.Draw(t, "client")}
		if n == 0 {
			return must(im.AlterQuotas([]meta.QuotaChange{{Entity: e, Remove: []string{key}}})), func(s sets) { delete(s.quotas, limitOf{e, key}) }
		}
		return must(im.AlterQuotas([]meta.QuotaChange{{Entity: e, Set: meta.Quota{key: float64(n)}}})), func(s sets) { s.quotas[limitOf{e, key}] = float64(n) }
	}
	change := meta.CredentialChange{User: texts.Draw(t, "name"), Mechanism: key}
	if n == 0 {
		return must(im.AlterCredentials([]meta.CredentialChange{change})), func(s sets) { delete(s.iterations, [2]string{change.User, key}) }
	}
	change.Credential = &meta.Credential{Iterations: n}
	return must(im.AlterCredentials([]meta.CredentialChange{change})), func(s sets) { s.iterations[[2]string{change.User, key}] = n }
}

func TestSetsHoldWhatWasCommittedHoweverAnImageIsReached(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := metatest.New()
		model := setsOf(t, s.Image)
		var moments []moment
		var sent []meta.Change
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			moments = append(moments, moment{s.Image, len(s.Events), s.Keys()})
			lag := rapid.IntRange(0, min(2, len(moments)-1)).Draw(t, "lag")
			change, effect := planSetChange(t, moments[len(moments)-1-lag].image)
			switch {
			case len(change.Writes) == 0 && lag == 0:
				effect(model) // which must then be none
			case len(change.Writes) > 0:
				if sent = append(sent, change); s.Commit(change) {
					effect(model)
				}
			}
			if len(sent) > 0 && s.Commit(rapid.SampledFrom(sent).Draw(t, "late copy")) {
				t.Fatal("a late copy of a change was committed")
			}
			if got := setsOf(t, s.Image); !reflect.DeepEqual(got, model) {
				t.Fatalf("got %+v\nwant %+v", got, model)
			}
		}
		m := rapid.SampledFrom(moments).Draw(t, "moment")
		batched, errBatched := m.image.Apply(s.Events[m.events:], s.Image.Revision)
		reloaded, errReloaded := m.image.Reload(s.Keys(), s.Image.Revision)
		loaded, errLoaded := meta.Empty().Apply(m.keys, m.image.Revision)
		if err := errors.Join(errBatched, errReloaded, errLoaded); err != nil || !reflect.DeepEqual(setsOf(t, loaded), setsOf(t, m.image)) {
			t.Fatalf("an earlier image has changed: %v", err)
		}
		for _, im := range []*meta.Image{batched, reloaded} {
			if !reflect.DeepEqual(setsOf(t, im), model) {
				t.Fatalf("another way leads to %+v", setsOf(t, im))
			}
			checkSuccession(t, m.image, im, s.Events[m.events:])
		}
	})
}

// checkSuccession holds the sets' addresses, and Since, against the events between two images.
func checkSuccession(t *rapid.T, last, im *meta.Image, events []meta.Event) {
	for key, same := range map[string]bool{"acls": im.ACLs() == last.ACLs(), "users": im.Users() == last.Users(), "quotas": im.Quotas() == last.Quotas()} {
		if written := slices.ContainsFunc(events, func(e meta.Event) bool { return e.Key == key }); same == written {
			t.Fatalf("%s: written %t, at the same address %t", key, written, same)
		}
	}
	acls := setsOf(t, last).acls
	for a, added := range im.ACLs().Since(last.ACLs()) {
		if acls[a] == added {
			t.Fatalf("%+v has not changed", a)
		}
		if acls[a] = true; !added {
			delete(acls, a)
		}
	}
	if !maps.Equal(acls, setsOf(t, im).acls) {
		t.Fatal("Since has missed a change")
	}
}

func TestTheFirstUserIsMadeOnce(t *testing.T) {
	s := metatest.New()
	credentials := map[string]meta.Credential{"x": {}}
	rival := must(s.Image.CreateFirstUser("reader", credentials))
	if !s.Commit(must(s.Image.CreateFirstUser("admin", credentials))) || s.Commit(rival) {
		t.Fatal("not just one of two brokers made a first user")
	}
	s.Commit(must(s.Image.AlterCredentials([]meta.CredentialChange{{User: "admin", Mechanism: "x"}})))
	if again := must(s.Image.CreateFirstUser("admin", credentials)); s.Image.Users().Len() != 0 || len(again.Writes) > 0 || s.Commit(rival) {
		t.Error("a deleted user would come back")
	}
}

func TestAFullSetTakesNoMoreAndAChangeToItStaysSmall(t *testing.T) {
	const most = 100_000
	events := make([]meta.Event, most)
	for i := range events {
		events[i] = meta.Event{Key: fmt.Sprintf("acls/topic/literal/%06d/User:billing/%%2A/read/allow", i), Value: []byte("{}")}
	}
	im, err := meta.Empty().Apply(events, 1)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := im.AddACLs([]meta.ACL{allowance("more")}); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("one more: %v", err)
	}
	if c := must(im.AddACLs([]meta.ACL{allowance("000007")})); len(c.Writes) > 0 {
		t.Errorf("one that it has makes %+v", c)
	}
	removal := must(im.RemoveACLs([]meta.ACL{allowance("050000")}))
	changed := 0
	allocations := testing.AllocsPerRun(1, func() {
		next, _ := im.Apply([]meta.Event{{Key: removal.Writes[0].Key, Deleted: true}}, 2)
		changed = len(maps.Collect(next.ACLs().Since(im.ACLs())))
	})
	if len(removal.Writes) != 3 || changed != 1 || allocations > most/20 {
		t.Errorf("removing one takes %d writes and %v allocations, and changes %d", len(removal.Writes), allocations, changed)
	}
}

func TestTheLargestBatchFitsATransaction(t *testing.T) {
	var acls []meta.ACL
	var credentials []meta.CredentialChange
	for i := range meta.SetBatch {
		text := fmt.Sprintf("%03d", i) + strings.Repeat("/", 1021)
		acls = append(acls, allowance(text))
		credentials = append(credentials, meta.CredentialChange{User: text, Credential: &meta.Credential{Salt: make([]byte, 2*1024+256)}})
	}
	s := metatest.New()
	for _, c := range []meta.Change{must(s.Image.AddACLs(acls)), must(s.Image.AlterCredentials(credentials))} {
		size := 0
		for _, w := range c.Writes {
			size += len(w.Key) + len(w.Value)
		}
		if !s.Commit(c) || size > 1<<20 {
			t.Errorf("%d writes take %d bytes", len(c.Writes), size)
		}
	}
}

// Each entry has just one key, whatever is written to etcd.
func FuzzSetKey(f *testing.F) {
	for _, key := range []string{"acls/topic/literal/a%2Fb/User:a/%2A/read/allow", "users/a%20b", "quotas/*/", "quotas//a", "acls/", "users"} {
		f.Add(key, []byte(`{"limits":{"a":1},"credentials":{"a":{}}}`))
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		im, err := meta.Empty().Apply([]meta.Event{{Key: key, Value: value, Revision: 1}}, 1)
		if err != nil {
			return
		}
		removals := []meta.Change{must(im.RemoveACLs(slices.Collect(im.ACLs().All())))}
		for e, limits := range im.Quotas().All() {
			removals = append(removals, must(im.AlterQuotas([]meta.QuotaChange{{Entity: e, Remove: slices.Collect(maps.Keys(limits))}})))
		}
		for name := range im.Users().Names() {
			removals = append(removals, must(im.AlterCredentials([]meta.CredentialChange{{User: name, Credential: &meta.Credential{Iterations: -7}}})))
		}
		for _, c := range removals {
			if len(c.Writes) > 0 && c.Writes[0].Key != key {
				t.Fatalf("%q is read as the entry whose key is %q", key, c.Writes[0].Key)
			}
		}
	})
}
