package store

import (
	"strings"
	"testing"
)

func TestBadSettingsAreRefusedWithTheFormToWrite(t *testing.T) {
	const (
		urlForm      = "write s3://bucket/prefix"
		endpointForm = "write http://host:port"
	)
	for _, c := range []struct {
		cfg          Config
		reason, form string
	}{
		{Config{}, "remote.storage.url is not set", urlForm},
		{Config{URL: "bucket/prefix"}, "no known driver", urlForm},
		{Config{URL: "/tmp/hunter2"}, "needs file:// before it", "file:///directory"},
		{Config{URL: "gs://bucket"}, "no known driver", urlForm},
		{Config{URL: "http://127.0.0.1:9000/bucket"}, "belongs in remote.storage.endpoint", urlForm},
		{Config{URL: "minio://127.0.0.1:9000/bucket"}, "belongs in remote.storage.endpoint", urlForm},
		{Config{URL: "s3:///prefix"}, "needs a bucket name", urlForm},
		{Config{URL: "s3://bucket/a/../b"}, "in its prefix", urlForm},
		{Config{URL: "s3://bucket?key=hunter2"}, "has a ?", urlForm},
		{Config{URL: "s3://me:hunter2@bucket"}, "holds credentials", urlForm},
		{Config{URL: "s3://me:hunter2/x@bucket"}, "is not a URL", urlForm},
		{Config{URL: "file://data/bucket"}, "three slashes", urlForm},
		{Config{URL: "file:bucket"}, "three slashes", urlForm},
		{Config{URL: "minio://bucket"}, "remote.storage.endpoint is not set", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "127.0.0.1:9000"}, "lacks http://", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "ftp://127.0.0.1"}, "neither http nor https", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "http://:9000"}, "no host", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "http://127.0.0.1:90000"}, "port above", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "http://127.0.0.1/bucket"}, "has a path", endpointForm},
		{Config{URL: "s3://bucket", Endpoint: "http://me:hunter2@127.0.0.1"}, "holds credentials", endpointForm},
		{Config{URL: "s3://bucket", SecretKey: "hunter2"}, "remote.storage.access.key", "set both"},
		{Config{URL: "s3://bucket", Encryption: "hunter2"}, "remote.storage.encryption names no", "none, sse-s3 or sse-kms"},
		{Config{URL: "file:///d", Encryption: encryptS3}, "remote.storage.encryption is set", "file:// bucket cannot encrypt"},
		{Config{URL: "file:///d", KMSKeyID: "k"}, "remote.storage.kms.key.id is set", "file:// bucket cannot encrypt"},
		{Config{URL: "s3://bucket", Encryption: encryptS3, KMSKeyID: "k"}, "remote.storage.kms.key.id", "remote.storage.encryption=sse-kms"},
		{Config{URL: "s3://bucket", Encryption: encryptKMS, KMSKeyID: "hunter2\r\nHost: x"}, "no key's name", "id, alias or ARN"},
		{Config{URL: "s3://bucket", Encryption: encryptKMS, KMSKeyID: strings.Repeat("k", 2049)}, "no key's name", "at most 2048"},
		{Config{URL: "file:///d", CAFile: "ca.pem"}, "remote.storage.tls.ca.file is set", "remove it"},
		{Config{URL: "s3://bucket", Endpoint: "http://127.0.0.1", CAFile: "ca.pem"}, "without TLS", "https://"},
	} {
		_, openErr := Open(c.cfg)
		for _, err := range []error{c.cfg.Check(), openErr} {
			wantError(t, err, c.reason, c.form)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q shows a password", err)
			}
		}
	}
}

func TestURLIsNormalized(t *testing.T) {
	for raw, want := range map[string]string{
		"s3://bucket":         "s3://bucket",
		"S3://bucket/":        "s3://bucket",
		"minio://bucket/a/b/": "minio://bucket/a/b",
		"file:///a%20b//c/":   "file:///a b/c",
	} {
		if got := open(t, Config{URL: raw, Endpoint: "http://127.0.0.1:9000/"}).String(); got != want {
			t.Errorf("%s became %s, want %s", raw, got, want)
		}
	}
}

func TestLargeBodiesAreDigestedOnANetworkWithoutTLS(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"http://store.test": true, "http://192.0.2.1:9000": true,
		"https://store.test": false, "http://localhost:9000": false, "http://[::1]:9000": false, "": false,
	} {
		if got := open(t, serviceConfig("s3", endpoint)).digestAll.Load(); got != want {
			t.Errorf("for %q got %t, want %t", endpoint, got, want)
		}
	}
}
