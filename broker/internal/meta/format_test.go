package meta_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

func must(c meta.Change, err error) meta.Change {
	if err != nil {
		panic(err)
	}
	return c
}

func put(key, value string) meta.Change {
	return meta.Change{Writes: []meta.Write{{Key: key, Value: []byte(value)}}}
}

// election plans a new epoch of a partition, with the leader alone in its ISR.
func election(im *meta.Image, t *meta.Topic, index int32, leader meta.Member) (meta.Change, error) {
	tr := t.Transition(index)
	tr.Leader, tr.ISR, tr.NewEpoch = leader, []meta.Member{leader}, true
	batches, err := im.ControllerBatch([]meta.Transition{tr})
	if err != nil {
		return meta.Change{}, err
	}
	return batches[0].Change, nil
}

func elect(s *metatest.Store, topic string, leader meta.Member) error {
	change, err := election(s.Image, s.Image.Topic(topic), 0, leader)
	s.Commit(change)
	return err
}

// Clusters exist that hold these bytes: a change here needs a new FormatVersion.
func TestStoredFormat(t *testing.T) {
	s := metatest.New()
	s.Commit(put("cluster", `{"version":1,"id":"c","generation":0}`))
	b, change := s.Image.Register(meta.Registration{
		NodeID: 1, Rack: "r", Directories: []string{"y", "x"}, Formats: map[string]int{"manifest": 1},
		Endpoints: map[string]meta.Endpoint{"PLAINTEXT": {Host: "h", Port: 9092}},
	}, 7)
	s.Commit(change)
	s.Commit(s.Image.Broker(1).Campaign())
	id := meta.TopicID{1}
	s.Commit(must(s.Image.CreateTopic(id, "a.b", [][]int32{{1}, {2, 1}}, map[string]string{"retention.ms": "5"})))
	s.Commit(must(s.Image.AddPartitions(s.Image.Topic("a.b"), [][]int32{{1}})))
	if err := elect(s, "a.b", b.Member()); err != nil {
		t.Fatal(err)
	}
	s.Commit(must(s.Image.MovePointer(id, 0, 1, meta.Pointer{}, meta.Pointer{Manifest: "m", Sequence: 1, End: 2, LastEpoch: 3, Bytes: 4, Newest: 5})))
	s.Commit(must(s.Image.RaiseLogStart(id, 0, 1, 9)))
	s.Commit(must(s.Image.CreateTopic(meta.TopicID{2}, "gone", [][]int32{{1}}, nil)))
	s.Commit(s.Image.Topic("gone").Delete())
	_, change = s.Image.ReserveProducerIDs()
	s.Commit(change)
	tr := s.Image.Topic("a.b").Transition(1)
	tr.Move, tr.Electable = &meta.Move{From: []int32{1}, To: []int32{2, 1}}, []meta.Member{{ID: 2, Incarnation: 1}}
	s.Transit(tr)
	s.Commit(must(s.Image.ConfigureBroker(meta.NoBroker, map[string]string{"a": "b"})))
	s.Commit(must(s.Image.ConfigureBroker(1, nil)))
	s.Commit(s.Image.Broker(1).Stop())
	denial := allowance("a/b é")
	denial.Resource, denial.Pattern = kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourcePatternTypePrefixed
	denial.Host, denial.Operation, denial.Permission = "10.0.0.0/8", kmsg.ACLOperationAll, kmsg.ACLPermissionTypeDeny
	s.Commit(must(s.Image.AddACLs([]meta.ACL{allowance("orders"), denial})))
	s.Commit(must(s.Image.CreateFirstUser("CN=a,O=b", map[string]meta.Credential{"SCRAM-SHA-256": {Salt: []byte{1}, Iterations: 2, StoredKey: []byte{3}, ServerKey: []byte{4}}})))
	s.Commit(must(s.Image.AlterQuotas([]meta.QuotaChange{
		{Entity: meta.Entity{User: meta.QuotaName{Name: "*"}}, Set: meta.Quota{"a": 1}},
		{Entity: meta.Entity{User: meta.QuotaName{Default: true}, ClientID: meta.QuotaName{Name: "c"}}, Set: meta.Quota{"b": 1 << 40}},
	})))

	const want = `
acls {}
acls/topic/literal/orders/User:billing/%2A/read/allow {}
acls/transactional-id/prefixed/a%2Fb%20%C3%A9/User:billing/10.0.0.0%2F8/all/deny {}
brokers/1 {"incarnation":3,"start":3,"rack":"r","endpoints":{"PLAINTEXT":{"host":"h","port":9092}},"directories":["x","y"],"formats":{"manifest":1,"metadata":2}}
catalog {}
cluster {"version":1,"id":"c","generation":0}
controller {"id":1}
live/1 {"stopping":true}
partitions/AQAAAAAAAAAAAAAAAAAAAA/placed/0 {"epoch":0,"replicas":[[1],[2,1]],"isr":[[1],[1]],"brokers":{"1":{"incarnation":3,"start":3}}}
partitions/AQAAAAAAAAAAAAAAAAAAAA/placed/2 {"epoch":0,"replicas":[[1]],"isr":[[1]],"brokers":{"1":{"incarnation":3,"start":3}}}
partitions/AQAAAAAAAAAAAAAAAAAAAA/pointer/0 {"manifest":"m","sequence":1,"end":2,"last_epoch":3,"bytes":4,"newest":5}
partitions/AQAAAAAAAAAAAAAAAAAAAA/start/0 {"offset":9}
partitions/AQAAAAAAAAAAAAAAAAAAAA/state/0 {"replicas":[1],"leader":{"id":1,"incarnation":3,"start":3},"epoch":1,"isr":[{"id":1,"incarnation":3}]}
partitions/AQAAAAAAAAAAAAAAAAAAAA/state/1 {"replicas":[2,1],"move":{"from":[1],"to":[2,1]},"leader":{"id":1,"incarnation":3,"start":3},"epoch":0,"isr":[{"id":1,"incarnation":3}],"electable":[{"id":2,"incarnation":1}]}
producer-ids {"next":1000}
quotas {}
quotas/%2A/ {"limits":{"a":1}}
quotas/*/c {"limits":{"b":1099511627776}}
settings/1 {}
settings/default {"config":{"a":"b"}}
tombstones/AgAAAAAAAAAAAAAAAAAAAA {"name":"gone"}
topics/a_b {"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"a.b","partitions":3,"config":{"retention.ms":"5"}}
users {}
users/CN=a%2CO=b {"credentials":{"SCRAM-SHA-256":{"salt":"AQ==","iterations":2,"stored_key":"Aw==","server_key":"BA=="}}}`
	var got strings.Builder
	for _, e := range s.Keys() {
		fmt.Fprintf(&got, "\n%s %s", e.Key, e.Value)
	}
	if got.String() != want {
		t.Errorf("got:%s\nwant:%s", &got, want)
	}
}

func TestUnreadableKeys(t *testing.T) {
	s := metatest.New()
	s.Start(1, false)
	partitions := "partitions/" + s.Create("a", []int32{1}).ID.String()
	for _, tc := range []struct{ key, value, want string }{
		{"later/x", "later", ""},
		{"acls/topic/literal/a/User:a/%2A/later/deny", `{}`, "a newer Firn"},
		{"acls/topic/literal/a/User:a/*/read/deny", `{}`, "not percent-encoded"},
		{"acls/topic/literal/a", `{}`, "7 parts"},
		{"quotas/a", `{}`, "a user and a client id"},
		{"users/a", `{"credentials":7}`, "users/a"},
		{partitions + "/later/x", "later", ""},
		{"cluster", `{"version":3,"id":7}`, "run a newer Firn"},
		{"brokers/x", `{}`, "brokers/x"},
		{"topics/b", `{`, "topics/b"},
		{"topics/b", `{"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"b","partitions":1}`, "no placement"},
		{"topics/b", `{"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"b","partitions":-1}`, "cannot come to have"},
		{partitions + "/placed/1", `{"replicas":[[1]],"isr":[[1]]}`, "do not fit"},
		{partitions + "/state/1", `{}`, "no such partition"},
	} {
		_, err := s.Image.Apply([]meta.Event{{Key: tc.key, Value: []byte(tc.value), Revision: 99}}, 99)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s = %s: got %v, want %q", tc.key, tc.value, err, tc.want)
		}
	}
}

func TestGenerationGivesTheHighBits(t *testing.T) {
	s := metatest.New()
	b := s.Start(1, false)
	old := s.Create("old", []int32{1})
	s.Commit(put("cluster", `{"version":1,"id":"c","generation":2}`))
	if err := elect(s, "old", b.Member()); err != nil {
		t.Fatal(err)
	}
	s.Create("new", []int32{1})
	for _, topic := range s.Image.Topics() {
		if epoch := topic.Partitions[0].Epoch; epoch != 2<<24 {
			t.Errorf("%s leads in epoch %#x", topic.Name, epoch)
		}
	}
	if first, _ := s.Image.ReserveProducerIDs(); first != 2<<48 {
		t.Errorf("producer ids begin at %#x", first)
	}
	s.Commit(put("partitions/"+old.ID.String()+"/state/0", fmt.Sprintf(`{"replicas":[1],"epoch":%d}`, 3<<24-1)))
	if elect(s, "old", b.Member()) == nil {
		t.Error("an epoch of the next generation was issued")
	}
}

func TestIncarnations(t *testing.T) {
	for name, tc := range map[string]struct {
		directories []string
		clean       int64 // added to the old start; absent if negative
		kept        bool
	}{
		"clean":                   {[]string{"b", "a"}, 0, true},
		"unclean":                 {[]string{"a", "b"}, -1, false},
		"clean, of another time":  {[]string{"a", "b"}, 1, false},
		"clean, directory added":  {[]string{"a", "b", "c"}, 0, false},
		"clean, directory absent": {[]string{"a"}, 0, false},
	} {
		s := metatest.New()
		old, change := s.Image.Register(meta.Registration{NodeID: 1, Directories: []string{"a", "b"}}, 1)
		s.Commit(change)
		r := meta.Registration{NodeID: 1, Directories: tc.directories}
		if tc.clean >= 0 {
			r.CleanStart = old.Start + tc.clean
		}
		if b, _ := s.Image.Register(r, 2); (b.Incarnation == old.Incarnation) != tc.kept || b.Start <= old.Start {
			t.Errorf("%s: %+v after %+v", name, b, old)
		}
	}
}
