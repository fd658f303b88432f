package broker_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/firn/firn/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func options(dir string, more ...string) broker.Options {
	return broker.Options{Overrides: append([]string{
		"log.dirs=" + dir, "log.dirs.min.free.bytes=0", "listeners=PLAINTEXT://127.0.0.1:0", "http.listener=127.0.0.1:0",
	}, more...)}
}

func start(t *testing.T, opts broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func produce(t *testing.T, b *broker.Broker) (offset int64) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addrs()[0]), kgo.DefaultProduceTopic("orders"), kgo.AllowAutoTopicCreation())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	r, err := client.ProduceSync(t.Context(), kgo.StringRecord("hello")).First()
	if err != nil {
		t.Fatal(err)
	}
	return r.Offset
}

func commit(t *testing.T, b *broker.Broker) {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(b.Addrs()[0]))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 0, -1)
	if err := admin.CommitAllOffsets(t.Context(), "billing", offsets); err != nil {
		t.Fatal(err)
	}
}

func TestBrokersShareAProcessAndRestartInIt(t *testing.T) {
	dir := t.TempDir()
	first, other := start(t, options(dir)), start(t, options(t.TempDir(), "http.listener="))
	offsets := []int64{produce(t, first), produce(t, other)}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	<-first.Done()
	offsets = append(offsets, produce(t, start(t, options(dir))))
	if !slices.Equal(offsets, []int64{0, 0, 1}) || other.HTTPAddr() != "" {
		t.Errorf("got offsets %v, and HTTP on %q", offsets, other.HTTPAddr())
	}
}

func TestAStartThatFailsFreesWhatItTook(t *testing.T) {
	running, dir := start(t, options(t.TempDir())), t.TempDir()
	for setting, value := range map[string]string{"listeners": "PLAINTEXT://" + running.Addrs()[0], "http.listener": running.HTTPAddr()} {
		if _, err := broker.Start(t.Context(), options(dir, setting+"="+value)); err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("with %s taken: got %v", setting, err)
		}
	}
	// Whichever step the deadline falls in, the next start finds the directory free and whole.
	for patience := time.Millisecond; ; patience += patience / 8 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		b, err := broker.Start(ctx, options(dir))
		cancel()
		if err == nil {
			produce(t, b)
			if err := b.Close(); err != nil {
				t.Error(err)
			}
			return
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}

// holdBackAnUpload leaves a transaction open in a closed segment.
func holdBackAnUpload(t *testing.T, b *broker.Broker) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addrs()[0]), kgo.AllowAutoTopicCreation(), kgo.TransactionalID("open"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	err = client.BeginTransaction()
	// The second is more than segment.ms newer, and so begins a segment.
	for _, at := range []time.Time{time.Now().AddDate(0, -1, 0), time.Now()} {
		err = errors.Join(err, client.ProduceSync(t.Context(), &kgo.Record{Topic: "held", Timestamp: at}).FirstErr())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// secured turns on all that has metrics of its own, and leaves the first listener open.
func secured(t *testing.T) []string {
	t.Helper()
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return []string{
		"listeners=PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0", "http.username=admin", "http.password=secret",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
		"ssl.keystore.type=PEM", "ssl.keystore.key=" + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"ssl.keystore.certificate.chain=" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
	}
}

func TestTheManualListsExactlyTheMetrics(t *testing.T) {
	b := start(t, options(t.TempDir(), append(secured(t), "offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "log.retention.ms=-1")...))
	produce(t, b)
	commit(t, b) // Some metrics have no series without a group, or an open transaction.
	holdBackAnUpload(t, b)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://admin:secret@" + b.HTTPAddr() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, pageErr := io.ReadAll(response.Body)
	manual, manualErr := os.ReadFile("../docs/monitoring.md")
	if err := errors.Join(pageErr, manualErr); err != nil {
		t.Fatal(err)
	}
	names := func(pattern string, text []byte) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	if served, listed := names(`# TYPE (firn_\w+)`, page), names("`(firn_\\w+)", manual); len(served) == 0 || !slices.Equal(served, listed) {
		t.Errorf("served: %v\nlisted: %v", served, listed)
	}
}
