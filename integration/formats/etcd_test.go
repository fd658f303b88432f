package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

// etcdContents is what an external etcd holds of a cluster once its leases have
// ended. Log dirs and the bucket name revisions, so those are part of it.
type etcdContents struct {
	Revision int64
	Keys     map[string]etcdKey // relative to the prefix
}

type etcdKey struct {
	Created, Modified int64
	Value             json.RawMessage
}

// A registration is stored with port 0, and loaded with that of the broker's copy. No
// broker then dials what may by now be another program's port.
var registeredPort = regexp.MustCompile(`"port":\d+`)

func (s *site) etcdPrefix() string { return s.cluster.Settings["etcd.prefix"] + "/" }

func (s *site) dumpEtcd() *etcdContents {
	s.t.Helper()
	resp, err := s.cluster.Etcd.Client(s.t).Get(harness.Context(s.t), s.etcdPrefix(), clientv3.WithPrefix())
	harness.Check(s.t, err)
	dump := &etcdContents{Revision: resp.Header.Revision, Keys: map[string]etcdKey{}}
	for _, kv := range resp.Kvs {
		if kv.Lease == 0 {
			value := registeredPort.ReplaceAll(kv.Value, []byte(`"port":0`))
			dump.Keys[strings.TrimPrefix(string(kv.Key), s.etcdPrefix())] = etcdKey{kv.CreateRevision, kv.ModRevision, value}
		}
	}
	return dump
}

// loadEtcd takes a new etcd through one transaction for each revision, so that every
// key is created and last written at its own. It then compacts that made-up history.
func (s *site) loadEtcd(dump *etcdContents) {
	s.t.Helper()
	writes := map[int64][]clientv3.Op{}
	for name, key := range dump.Keys {
		put := clientv3.OpPut(s.etcdPrefix()+name, s.valueToLoad(name, key))
		if writes[key.Modified] = append(writes[key.Modified], put); key.Created != key.Modified {
			writes[key.Created] = append(writes[key.Created], put)
		}
	}
	etcd, ctx := s.cluster.Etcd.Client(s.t), harness.Context(s.t)
	for revision := int64(2); revision <= dump.Revision; revision++ { // An empty etcd is at 1.
		resp, err := etcd.Txn(ctx).Then(append(writes[revision], clientv3.OpPut("/filler", ""))...).Commit()
		harness.Check(s.t, err)
		if resp.Header.Revision != revision {
			s.t.Fatalf("etcd is at revision %d, not %d", resp.Header.Revision, revision)
		}
	}
	_, err := etcd.Compact(ctx, dump.Revision)
	harness.Check(s.t, err)
}

func (s *site) valueToLoad(name string, key etcdKey) string {
	s.t.Helper()
	var value bytes.Buffer
	harness.Check(s.t, json.Compact(&value, key.Value))
	id, err := strconv.Atoi(strings.TrimPrefix(name, "brokers/"))
	if err != nil {
		return value.String()
	}
	_, port, err := net.SplitHostPort(s.cluster.Broker(int32(id)).Addr)
	harness.Check(s.t, err)
	return registeredPort.ReplaceAllString(value.String(), fmt.Sprintf(`"port":%s`, port))
}
