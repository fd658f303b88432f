package cluster

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

func allowances(prefix string, n int) []meta.ACL {
	acls := make([]meta.ACL, n)
	for i := range acls {
		acls[i] = meta.ACL{
			Resource: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: fmt.Sprint(prefix, i),
			Principal: "User:billing", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
		}
	}
	return acls
}

func add(t *testing.T, c *Cluster, acls []meta.ACL) error {
	return c.Apply(t.Context(), func(im *meta.Image) (meta.Change, error) { return im.AddACLs(acls) })
}

func TestBrokersThatChangeTheSameThingsAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	etcd := startExternal(t)
	const brokers = 4
	var all []*Cluster
	for range brokers {
		all = append(all, connect(t, dialing(etcd.addr)))
	}
	everyone := meta.Entity{User: meta.QuotaName{Default: true}}
	var firsts atomic.Int32
	var wg sync.WaitGroup
	for i, c := range all {
		wg.Go(func() {
			created, err := c.CreateFirstUser(t.Context(), fmt.Sprint("admin-", i), "secret")
			if created {
				firsts.Add(1)
			}
			if users := c.Image().Users(); err != nil || users.Len() != 1 || len(users.Of(slices.Collect(users.Names())[0])) != 2 {
				t.Errorf("broker %d goes on with %d users: %v", i, users.Len(), err)
			}
			for _, acls := range [][]meta.ACL{allowances("shared-", meta.SetBatch), allowances(fmt.Sprint(i, "-"), meta.SetBatch)} {
				if err := add(t, c, acls); err != nil || !slices.Contains(slices.Collect(c.Image().ACLs().All()), acls[0]) {
					t.Errorf("broker %d does not show what it added: %v", i, err)
				}
			}
			if err := c.Apply(t.Context(), func(im *meta.Image) (meta.Change, error) {
				return im.AlterQuotas([]meta.QuotaChange{{Entity: everyone, Set: meta.Quota{fmt.Sprint(i): 1}}})
			}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	im, err := all[0].Sync(t.Context())
	check(t, err)
	if firsts.Load() != 1 || im.ACLs().Len() != (brokers+1)*meta.SetBatch || len(im.Quotas().Of(everyone)) != brokers {
		t.Errorf("%d first users, %d ACLs and the limits %v", firsts.Load(), im.ACLs().Len(), im.Quotas().Of(everyone))
	}
}

func TestALostAnswerToAChangeOfACLsIsSettled(t *testing.T) {
	s := newLostAnswer(t)
	check(t, s.lose(t, func() error { return add(t, s.leader, allowances("a", 2)) }, func() { check(t, add(t, s.controller, allowances("b", 1))) }))
	if n := s.leader.Image().ACLs().Len(); n != 3 {
		t.Errorf("there are %d ACLs", n)
	}
}

func TestALostAnswerDoesNotBringTheFirstUserBack(t *testing.T) {
	s := newLostAnswer(t)
	check(t, s.lose(t, func() error {
		_, err := s.leader.CreateFirstUser(t.Context(), "admin", "secret")
		return err
	}, func() {
		for mechanism := range s.controller.Image().Users().Of("admin") {
			check(t, s.controller.Apply(t.Context(), func(im *meta.Image) (meta.Change, error) {
				return im.AlterCredentials([]meta.CredentialChange{{User: "admin", Mechanism: mechanism}})
			}))
		}
	}))
	if !s.etcd.has(t, "/firn/users") || s.etcd.has(t, "/firn/users/admin") {
		t.Error("the user was never made, or is back")
	}
}
