package security

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/youmark/pkcs8"
	clientv3 "go.etcd.io/etcd/client/v3"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/firn/firn/integration/internal/harness"
)

// secretSettings returns those that docs/settings.md, which is made from the table, calls secret.
func secretSettings(t *testing.T) (names []string) {
	page, err := os.ReadFile("../../docs/settings.md")
	harness.Check(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z.]+)`.* Never logged or described").FindAllSubmatch(page, -1) {
		names = append(names, string(row[1]))
	}
	return slices.Sorted(slices.Values(names))
}

// canaries holds, by what it is, text that must show nowhere.
type canaries map[string]string

func (c canaries) hatch(what string) string {
	c[what] = "canary" + rand.Text()
	return c[what]
}

// pem returns a block as text, and takes a line of it for a canary.
func (c canaries) pem(what, kind string, der []byte) string {
	text := string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	c[what] = strings.Split(text, "\n")[2]
	return text
}

func (c canaries) search(t *testing.T, place, text string) {
	t.Helper()
	if text == "" {
		t.Errorf("%s is empty, so the search proves nothing", place)
	}
	for what, canary := range c {
		if strings.Contains(text, canary) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(canary[:len(canary)/3*3]))) {
			t.Errorf("%s shows in %s", what, place)
		}
	}
}

// plant gives every secret setting a canary, in a form that works where one is needed.
// The rest are what brings those into use: inline PEM on SASL_SSL, and PKCS#12 on SSL.
func (c canaries) plant(t *testing.T, ca *harness.Authority) (secrets, rest harness.Settings) {
	secrets = harness.Settings{}
	for _, name := range secretSettings(t) {
		secrets[name] = c.hatch(name)
	}
	c["remote.storage.access.key"], c["remote.storage.secret.key"] = harness.AccessKey, harness.SecretKey
	secrets["remote.storage.access.key"], secrets["remote.storage.secret.key"] = harness.AccessKey, harness.SecretKey
	secrets["listener.name.sasl_ssl.plain.sasl.jaas.config"] = fmt.Sprintf(
		`org.apache.kafka.common.security.plain.PlainLoginModule required username="broker" password=%q user_broker=%[1]q user_reader=%q;`,
		c.hatch("the brokers' password"), c.hatch("a PLAIN user's password"))

	id, dir := ca.Issue("broker"), t.TempDir()
	authorityPEM, err := os.ReadFile(ca.CertFile)
	harness.Check(t, err)
	block, _ := pem.Decode(authorityPEM)
	authority, err := x509.ParseCertificate(block.Bytes)
	harness.Check(t, err)
	sealed, err := pkcs8.MarshalPrivateKey(id.PrivateKey, []byte(c["ssl.key.password"]), nil)
	harness.Check(t, err)
	secrets["ssl.keystore.key"] = c.pem("ssl.keystore.key", "ENCRYPTED PRIVATE KEY", sealed)
	secrets["ssl.keystore.certificate.chain"] = c.pem("ssl.keystore.certificate.chain", "CERTIFICATE", id.Leaf.Raw)
	secrets["ssl.truststore.certificates"] = c.pem("ssl.truststore.certificates", "CERTIFICATE", authority.Raw)

	keys, err := pkcs12.Modern2023.Encode(id.PrivateKey, id.Leaf, nil, c["ssl.keystore.password"])
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "keys"), keys, 0o600))
	trust, err := pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{authority}, c["ssl.truststore.password"])
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "trust"), trust, 0o600))
	const ssl = "listener.name.ssl.ssl."
	return secrets, harness.Settings{
		ssl + "keystore.location": filepath.Join(dir, "keys"), ssl + "keystore.key": "", ssl + "keystore.certificate.chain": "",
		ssl + "truststore.location": filepath.Join(dir, "trust"), ssl + "truststore.certificates": "",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN", "sasl.scram.initial.username": "admin",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:admin;User:broker",
		"etcd.username": "firn", "http.tls.enable": "true", "http.pprof.enable": "true", "logging.level": "debug",
		"connection.failed.authentication.delay.ms": "1", "offsets.topic.num.partitions": "2", "offsets.topic.replication.factor": "2",
	}
}

// fromFiles returns the same settings by way of a provider.
func fromFiles(t *testing.T, secrets harness.Settings) harness.Settings {
	dir, provided := t.TempDir(), harness.Settings{"config.providers": "directory"}
	for name, text := range secrets {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600))
		provided[name] = "${directory:" + dir + ":" + name + "}"
	}
	return provided
}

func TestNoSecretShowsAnywhere(t *testing.T) {
	t.Parallel()
	birds, ca := canaries{}, harness.NewAuthority(t)
	secrets, rest := birds.plant(t, ca)
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 2, Bucket: harness.SharedMinIO(t).NewBucket(t, "s3"), Settings: secrets.With(rest)})
	maps.Copy(c.Broker(2).Settings, fromFiles(t, secrets))
	for _, b := range c.Brokers {
		b.Secure("SASL_SSL")
		b.Listen("SSL")
	}
	c.Use(kgo.DialTLSConfig(ca.TLS(nil)), kgo.SASL(scram.Auth{User: "admin", Pass: birds["sasl.scram.initial.password"]}.AsSha512Mechanism()))
	c.Start()

	ctx := harness.Context(t)
	c.NewTopic("orders", 2, harness.SegmentPerBatch()).Produce(t, c.Client(), harness.Load{Batches: 2, Records: 1, Size: 10})
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 1, -1)
	for _, group := range []string{"group-0", "group-1"} { // whose ids lead to the two partitions
		harness.Check(t, c.Admin().CommitAllOffsets(ctx, group, offsets))
	}
	for password, admitted := range map[string]bool{birds["a PLAIN user's password"]: true, birds.hatch("a wrong password"): false} {
		login := kgo.SASL(plain.Auth{User: "reader", Pass: password}.AsMechanism())
		if err := harness.NewEndpoint(t, c.Broker(1).Addr, 1).Client(kgo.DialTLSConfig(ca.TLS(nil)), login).Ping(ctx); (err == nil) != admitted {
			t.Errorf("a login that should be admitted: %t, ends in %v", admitted, err)
		}
	}
	c.AwaitUploaded("orders")

	for _, b := range c.Brokers {
		birds.searchDescribed(ctx, t, b, slices.Collect(maps.Keys(secrets)))
		birds.searchPages(t, viewer{b.HTTPAddr, ca, "admin", birds["http.password"]})
		viewer{b.HTTPAddr, ca, "admin", birds["a wrong password"]}.get(t, "/", http.StatusUnauthorized)
	}
	for name := range secrets {
		birds.searchRefusals(ctx, t, c.Broker(1), name)
		birds.searchFaults(t, c.Broker(1).Settings, name)
	}

	c.Stop()
	stored, err := c.Etcd.Client(t).Get(harness.Context(t), c.Settings["etcd.prefix"], clientv3.WithPrefix())
	harness.Check(t, err)
	var inEtcd, inBucket strings.Builder
	for _, kv := range stored.Kvs {
		fmt.Fprintf(&inEtcd, "%s=%s\n", kv.Key, kv.Value)
	}
	for _, key := range c.Bucket.Keys() {
		fmt.Fprintf(&inBucket, "%s=%s\n", key, c.Bucket.Get(key))
	}
	birds.search(t, "etcd", inEtcd.String())
	birds.search(t, "the bucket", inBucket.String())
	for _, b := range c.Brokers {
		birds.search(t, "the log", b.Process().Stdout()+b.Log())
		birds.search(t, "the log dir", contentOfDir(t, b.LogDirs()[0]))
	}
}

// searchDescribed also shows that what was planted is all that the broker calls sensitive.
func (c canaries) searchDescribed(ctx context.Context, t *testing.T, b *harness.Broker, planted []string) {
	described, err := (&kmsg.DescribeConfigsRequest{
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(b.ID)}},
		IncludeSynonyms: true, IncludeDocumentation: true,
	}).RequestWith(ctx, b.Direct())
	harness.Check(t, err)
	c.search(t, "DescribeConfigs", string(described.AppendTo(nil)))
	for _, setting := range described.Resources[0].Configs {
		if _, blanked := b.Settings[setting.Name]; setting.IsSensitive && !blanked {
			t.Errorf("%s has no canary", setting.Name)
		}
		planted = slices.DeleteFunc(planted, func(name string) bool { return name == setting.Name && setting.IsSensitive })
	}
	if len(planted) > 0 {
		t.Errorf("%v are not described as sensitive", planted)
	}
}

// searchPages also shows that the console hears from the other broker.
func (c canaries) searchPages(t *testing.T, v viewer) {
	harness.Eventually(t, "the console shows the whole cluster", func() error {
		var got struct {
			Silent []json.RawMessage `json:"silent_brokers"`
			Gaps   []string          `json:"group_gaps"`
			Groups struct{ Items []struct{ Coordinator int32 } }
		}
		page := v.get(t, "/api/v1/groups", http.StatusOK)
		harness.Check(t, json.Unmarshal([]byte(page), &got))
		if groups := got.Groups.Items; len(got.Silent)+len(got.Gaps) > 0 || len(groups) != 2 || groups[0] == groups[1] {
			return fmt.Errorf("it has %s", page)
		}
		return nil
	})
	paths := []string{"/", "/api/v1/cluster", "/metrics", "/debug/pprof/goroutine?debug=2", "/debug/pprof/heap?debug=1"}
	for _, path := range []string{"/topics", "/topics/orders", "/tiering", "/groups", "/groups/group-0"} {
		paths = append(paths, path, "/api/v1"+path)
	}
	for _, path := range paths {
		c.search(t, path, v.get(t, path, http.StatusOK))
	}
	c.search(t, "the command line", v.get(t, "/debug/pprof/cmdline", http.StatusNotFound))
}

// searchRefusals tries to set a secret live, in every way there is.
func (c canaries) searchRefusals(ctx context.Context, t *testing.T, b *harness.Broker, name string) {
	change := []kadm.AlterConfig{{Name: name, Value: new(c.hatch("a live " + name))}}
	for _, alter := range []func(context.Context, []kadm.AlterConfig, ...int32) (kadm.AlterConfigsResponses, error){
		b.Admin().AlterBrokerConfigs, b.Admin().AlterBrokerConfigsState,
	} {
		for _, brokers := range [][]int32{nil, {b.ID}} {
			answers, err := alter(ctx, change, brokers...)
			harness.Check(t, err)
			if answers[0].Err == nil {
				t.Errorf("%s can be set live", name)
			}
			c.search(t, "the refusal of "+name, answers[0].ErrMessage)
		}
	}
}

// searchFaults spoils one secret, and reads what is said of that.
func (c canaries) searchFaults(t *testing.T, settings harness.Settings, name string) {
	args := []string{"config", "check", os.DevNull}
	for key, text := range settings.With(harness.Settings{name: c.hatch("a wrong "+name) + ` "` + settings[name][:len(settings[name])*3/4]}) {
		args = append(args, "--override", key+"="+text)
	}
	said := harness.Run(t, harness.Firn(t, args...))
	c.search(t, "the check of a wrong "+name, said.Stdout+said.Stderr)
}

func contentOfDir(t *testing.T, dir string) string {
	var all strings.Builder
	harness.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		all.Write(content)
		return err
	}))
	return all.String()
}
