package store

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

func wantComplaint(t *testing.T, cfg Config, phrases ...string) {
	t.Helper()
	b := open(t, cfg)
	err := b.Probe(t.Context())
	t.Log(err)
	wantError(t, err, phrases...)
	for _, secret := range []string{cfg.AccessKey, cfg.SecretKey} {
		if secret != "" && strings.Contains(err.Error()+b.Stats().LastError+b.String(), secret) {
			t.Errorf("%q shows a key", err)
		}
	}
}

func TestProbeNamesAWrongEndpoint(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	website := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		fmt.Fprint(w, "<html><body>Welcome</body></html>")
	}))
	eachService(t, func(t *testing.T, scheme string) {
		for endpoint, phrase := range map[string]string{
			"http://" + freeAddr(t):          "nothing is listening",
			website:                          "does not answer as an S3 store",
			serve(t, http.NotFoundHandler()): "does not answer as an S3 store",
			strings.Replace(website, "http", "https", 1): "does not speak TLS",
			untrusted.URL: "is not trusted",
			"http://" + untrusted.Listener.Addr().String(): "check the scheme",
		} {
			wantComplaint(t, serviceConfig(scheme, endpoint), phrase, endpoint, "remote.storage.endpoint")
		}
	})
}

func TestUnknownHostIsTracedToItsSetting(t *testing.T) {
	for _, c := range []struct{ endpoint, host, setting string }{
		{"http://store.test", "store.test", "change remote.storage.endpoint"},
		{"http://store.test", "bucket.store.test", "remote.storage.path.style=true"},
		{"", "bucket.s3.nowhere.test", "remote.storage.region"},
	} {
		got := open(t, serviceConfig("s3", c.endpoint)).diagnose(&net.OpError{Op: "dial", Err: &net.DNSError{Name: c.host}})
		if !strings.Contains(got, c.host) || !strings.Contains(got, c.setting) {
			t.Errorf("got %q, want %s and %q", got, c.host, c.setting)
		}
	}
}

func TestProbeExplainsRefusals(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		put(t, b, "x", noise(1))
		for phrase, f := range map[string]fault{
			"s3:GetObject":   first(always, isDownload, refuse(http.StatusForbidden, codeAccessDenied)),
			"clock":          refuse(http.StatusForbidden, "RequestTimeTooSkewed"),
			"out of service": refuse(http.StatusServiceUnavailable, "SlowDown"),
			"remote.storage.region=eu-north-1": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
				refuse(http.StatusMovedPermanently, "PermanentRedirect")(w, r, store)
			},
			"[hidden] [hidden]": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, "<Error><Code>Echo</Code><Message>%s %s</Message></Error>", testAccessKey, testSecretKey)
			},
		} {
			s.inject(f)
			wantComplaint(t, b.cfg, phrase)
		}
		s.heal()
		must(t, b.Probe(t.Context()))
	})
}

func TestCredentialsComeFromTheEnvironment(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		s := newFakeStore(t)
		s.inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if signature := r.Header.Get("Authorization"); !strings.Contains(signature, "Credential=from-env/") {
				t.Errorf("a request was signed %q", signature)
			}
			store.ServeHTTP(w, r)
		})
		cfg := serviceConfig(scheme, serve(t, s))
		cfg.AccessKey, cfg.SecretKey = "", ""
		wantComplaint(t, cfg, "no credentials", "remote.storage.access.key")
		t.Setenv("AWS_ACCESS_KEY_ID", "from-env")
		t.Setenv("AWS_SECRET_ACCESS_KEY", testSecretKey)
		must(t, open(t, cfg).Probe(t.Context()))
	})
}

func TestProbeOnMinio(t *testing.T) {
	server := startMinio(t, "eu-west-1")
	eachService(t, func(t *testing.T, scheme string) {
		good := server.newBucket(t, scheme)
		for phrase, spoil := range map[string]func(*Config){
			"change remote.storage.access.key":    func(c *Config) { c.AccessKey = "nobody-at-all" },
			"change remote.storage.secret.key":    func(c *Config) { c.SecretKey = "not-the-secret" },
			"set remote.storage.region=eu-west-1": func(c *Config) { c.Region = "" },
			`has no bucket "missing"`:             func(c *Config) { c.URL = scheme + "://missing" },
		} {
			cfg := good
			spoil(&cfg)
			wantComplaint(t, cfg, phrase)
		}
		for _, encryption := range []string{encryptS3, encryptKMS} {
			wantNoWrites(t, encrypting(good, encryption, ""), "cannot encrypt with "+encryption, "remote.storage.encryption")
		}
		t.Run("policy limited to the prefix", func(t *testing.T) { worksWithinPolicy(t, good) })
	})
}

// worksWithinPolicy holds deploy/bucket-policy.json to its word.
func worksWithinPolicy(t *testing.T, cfg Config) {
	sample, err := os.ReadFile("../../deploy/bucket-policy.json")
	must(t, err)
	policy := strings.NewReplacer("my-bucket", open(t, cfg).loc.bucket, "firn/", "pre/fix/").Replace(string(sample))
	role := &credentials.STSAssumeRole{
		Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, STSEndpoint: cfg.Endpoint,
		Options: credentials.STSAssumeRoleOptions{AccessKey: cfg.AccessKey, SecretKey: cfg.SecretKey, Location: cfg.Region, Policy: policy},
	}
	keys, err := credentials.New(role).GetWithContext(nil)
	must(t, err)
	t.Setenv("AWS_ACCESS_KEY_ID", keys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", keys.SecretAccessKey)
	t.Setenv("AWS_SESSION_TOKEN", keys.SessionToken)
	cfg.AccessKey, cfg.SecretKey = "", ""

	startsEmpty(t, open(t, cfg))
	listsAndAbortsUnfinishedUploads(t, open(t, cfg))
	must(t, open(t, cfg).Probe(t.Context()))
	cfg.URL += "ed"
	wantComplaint(t, cfg, "may not list and read", "s3:ListBucket")
}
