package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

var firstAdmin = harness.Settings{"sasl.scram.initial.username": "admin", "sasl.scram.initial.password": "first wörd"}

func TestBrokersThatStartTogetherMakeOneFirstUserOnce(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Settings: deskSettings.With(firstAdmin)})
	var desks []*desk
	for _, b := range c.Brokers {
		desks = append(desks, newDesk(t, b))
	}
	c.Start()
	made := 0
	for _, d := range desks {
		d.takes("admin", "first wörd", "256 512")
		made += strings.Count(d.Log(), "first SCRAM user")
	}
	if made != 1 {
		t.Errorf("%d brokers say that they made the user", made)
	}
	desks[0].says("", "user delete admin", 0, "Deleted")
	desks[1].Restart()
	desks[1].takes("admin", "first wörd", "")
	desks[2].says("", "user list", 0, "no SCRAM users")
}

// Of every two ACLs, the first is an allowance and the second a denial.
func manyACLs(n int) *kmsg.CreateACLsRequest {
	req := new(kmsg.CreateACLsRequest)
	for i := range n {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, ResourceName: fmt.Sprint("topic-", i),
			Principal: "User:billing", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow - kmsg.ACLPermissionType(i%2),
		})
	}
	return req
}

func TestManyACLsChangeWithDenialsFirstInAndLastOut(t *testing.T) {
	t.Parallel()
	const picked, removable = 400, 10_000
	n := picked + harness.Size(picked, removable)
	c := harness.StartCluster(t, harness.ClusterSpec{Brokers: 1, Settings: deskSettings})
	client := c.Client(kgo.RequestTimeoutOverhead(harness.Patience)) // or it would send a slow request again
	prefix, etcd := c.Settings["etcd.prefix"]+"/acls/", c.Etcd.Client(t)
	changes := etcd.Watch(t.Context(), prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
	<-changes
	expectOrder := func(first string, count int) {
		t.Helper()
		var permissions []string
		for len(permissions) < count {
			select {
			case change := <-changes:
				harness.Check(t, change.Err())
				for _, e := range change.Events {
					permissions = append(permissions, filepath.Base(string(e.Kv.Key)))
				}
			case <-harness.Context(t).Done():
				t.Fatalf("etcd has seen %d of %d changes", len(permissions), count)
			}
		}
		if runs := slices.Compact(permissions); len(runs) != 2 || runs[0] != first {
			t.Errorf("the permissions change in %d runs, beginning with %s", len(runs), runs[0])
		}
	}

	req := manyACLs(n + 1)
	req.Creations[1].ResourceName = strings.Repeat("n", 1024)
	created, err := req.RequestWith(harness.Context(t), client)
	harness.Check(t, err)
	for i, result := range created.Results {
		if (result.ErrorCode != 0) != (i == 1) || len(created.Results) != n+1 {
			t.Fatalf("result %d of %d is %+v", i, len(created.Results), result)
		}
	}
	expectOrder("deny", n)

	remove := func(filters ...kmsg.DeleteACLsRequestFilter) []kmsg.DeleteACLsResponseResult {
		deleted, err := (&kmsg.DeleteACLsRequest{Filters: filters}).RequestWith(harness.Context(t), client)
		harness.Check(t, err)
		return deleted.Results
	}
	all := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	if n > removable {
		if result := remove(all)[0]; result.ErrorCode != kerr.InvalidRequest.Code || len(result.MatchingACLs) > 0 {
			t.Errorf("a filter for too many gets the error %d, with %d matches", result.ErrorCode, len(result.MatchingACLs))
		}
	}
	var filters []kmsg.DeleteACLsRequestFilter
	for _, a := range req.Creations[2:][:picked] {
		filters = append(filters, all)
		filters[len(filters)-1].ResourceName = &a.ResourceName
	}
	for i, result := range remove(filters...) {
		if len(result.MatchingACLs) != 1 || result.MatchingACLs[0].ResourceName != *filters[i].ResourceName {
			t.Fatalf("the filter for %s gets %+v", *filters[i].ResourceName, result)
		}
	}
	expectOrder("allow", picked)
	if result := remove(all)[0]; result.ErrorCode != 0 || len(result.MatchingACLs) != n-picked {
		t.Errorf("the rest gets the error %d, with %d matches", result.ErrorCode, len(result.MatchingACLs))
	}
	expectOrder("allow", n-picked)
}

func TestAnEtcdFromBeforeARightWasWithdrawnStopsTheBroker(t *testing.T) {
	t.Parallel()
	d := startDesk(t, firstAdmin)
	d.says("", "acl add admin --cluster -o all", 0, "Added")
	etcd := filepath.Join(d.LogDirs()[0], "_etcd")
	for _, withdrawal := range []string{"acl remove admin --all", "user delete admin"} {
		d.Process().Freeze()
		rollBack := harness.BackUp(t, etcd)
		d.Thaw()
		d.says("", withdrawal, 0, "Removed|Deleted")
		d.Kill() // so that no clean stop records how far etcd had come
		bringBack := harness.BackUp(t, etcd)
		rollBack()
		harness.ExpectMatches(t, d.StartRefused(), "restored from a backup", 1)
		bringBack()
		d.Start()
	}
}

func TestTheBucketDescribesACLsAndQuotasAndNoUser(t *testing.T) {
	t.Parallel()
	d := startDesk(t, firstAdmin)
	d.says("", "acl add billing -o read -t orders", 0, "Added")
	d.says("", "quota set --client-id till --produce 1MiB", 0, "till")
	harness.Eventually(t, "a description shows both", func() error {
		paths, err := filepath.Glob(filepath.Join(d.LogDirs()[0], "_bucket", "*", "cluster", "*.json"))
		harness.Check(t, err)
		err = errors.New("none does")
		for _, path := range paths {
			var description struct{ ACLs, Quotas []json.RawMessage }
			text, unread := os.ReadFile(path)
			if strings.Contains(string(text), "admin") || strings.Contains(string(text), "SCRAM") {
				t.Fatalf("%s has a user: %s", path, text)
			}
			if unread == nil && json.Unmarshal(text, &description) == nil && len(description.ACLs) == 1 && len(description.Quotas) == 1 {
				err = nil
			}
		}
		return err
	})
}
