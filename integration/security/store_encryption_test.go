package security

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/firn/firn/integration/internal/harness"
)

func checkStore(t *testing.T, settings harness.Settings) harness.Result {
	t.Helper()
	cmd := harness.Firn(t, "tier", "check", "--size", "6MiB")
	for key, value := range settings {
		cmd.Args = append(cmd.Args, "--override", key+"="+value)
	}
	cmd.Dir = t.TempDir()
	return harness.Run(t, cmd)
}

func TestEveryObjectIsEncryptedInAStoreWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	server := harness.StartSecureMinIO(t, ca)
	kinds := []struct{ encryption, keyID, algorithm string }{{"SSE-KMS", harness.KMSKey, "aws:kms"}, {"sse-s3", "", "AES256"}}
	for i, driver := range harness.Drivers() {
		for _, kind := range harness.Size(kinds[i:i+1], kinds) {
			t.Run(driver+" "+kind.encryption, func(t *testing.T) {
				bucket := server.NewBucket(t, driver)
				b := harness.StartBroker(t, bucket.Settings(), harness.Settings{
					"remote.storage.tls.ca.file": ca.CertFile, "remote.storage.encryption": kind.encryption, "remote.storage.kms.key.id": kind.keyID,
				})
				ledger := b.NewTopic("secret", 1)
				ledger.Produce(t, b.Client(), harness.Size(harness.Load{Batches: 3, Records: 1, Size: 1000}, twoParts))
				b.MakeCold("secret")
				b.Verify(ledger)
				b.Stop()

				keys := bucket.Keys()
				for _, part := range []string{"/generation/", "/cluster/", "/manifest.", ".log", ".meta"} {
					if !strings.Contains(strings.Join(keys, " "), part) {
						t.Errorf("none of %q has %s", keys, part)
					}
				}
				for _, key := range keys {
					info, err := bucket.Admin().StatObject(harness.Context(t), bucket.Name, key, minio.StatObjectOptions{})
					if got := info.Metadata.Get("X-Amz-Server-Side-Encryption"); err != nil || got != kind.algorithm {
						t.Errorf("%s is encrypted by %q (%v)", key, got, err)
					}
				}
			})
		}
		t.Run(driver+" tier check", func(t *testing.T) {
			right := server.NewBucket(t, driver).Settings().With(harness.Settings{
				"remote.storage.tls.ca.file": ca.CertFile, "remote.storage.encryption": "sse-kms", "remote.storage.kms.key.id": harness.KMSKey,
			})
			for _, c := range []struct {
				change  harness.Settings
				code    int
				pattern string
			}{
				{nil, 0, `^Credentials: from remote.storage.access.key$`},
				{harness.Settings{"remote.storage.kms.key.id": "other"}, 1, `^PROBLEM: the store lacks the key "other": .*remote.storage.kms.key.id`},
				{harness.Settings{"remote.storage.tls.ca.file": ""}, 1, `^PROBLEM: the certificate .* is not trusted: .*remote.storage.tls.ca.file`},
			} {
				result := checkStore(t, right.With(c.change))
				harness.ExpectMatches(t, result.Stdout, "(?m)"+c.pattern, 1)
				if result.Code != c.code {
					t.Errorf("with %v the check ended with %+v", c.change, result)
				}
			}
		})
	}
}

func TestStoreSettingsThatCannotWorkStopTheStart(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "ca.pem")
	for phrase, settings := range map[string]harness.Settings{
		"a file:// bucket cannot encrypt":     {"remote.storage.encryption": "sse-s3"},
		"a file:// bucket has no certificate": {"remote.storage.tls.ca.file": absent},
		"remote.storage.tls.ca.file cannot be used": {
			"remote.storage.url": "s3://bucket", "remote.storage.endpoint": "https://" + harness.FreeAddr(t), "remote.storage.tls.ca.file": absent,
			"remote.storage.access.key": harness.AccessKey, "remote.storage.secret.key": harness.SecretKey,
		},
	} {
		if said := harness.NewBroker(t, settings).StartRefused(); !strings.Contains(said, phrase) {
			t.Errorf("with %v the broker said %s", settings, said)
		}
	}
}
