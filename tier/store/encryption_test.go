package store

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const testKMSKey = "firn-key"

func withKMS(_ *testing.T, m *minioServer) {
	m.kmsKey = testKMSKey + ":" + base64.StdEncoding.EncodeToString(noise(32))
}

func encrypting(cfg Config, encryption, keyID string) Config {
	cfg.Encryption, cfg.KMSKeyID = encryption, keyID
	return cfg
}

// filesWith counts the files of a bucket on the server's disk that hold text.
func (m *minioServer) filesWith(t *testing.T, b *Bucket, text []byte) (n int) {
	must(t, filepath.WalkDir(filepath.Join(m.dir, "data", b.loc.bucket), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, text) {
			n++
		}
		return err
	}))
	return n
}

func TestEncryptionOnMinioOverTLS(t *testing.T) {
	server := startMinio(t, "", withTLS, withKMS)
	eachService(t, func(t *testing.T, scheme string) {
		t.Run("authority", func(t *testing.T) { trustsOnlyItsAuthority(t, server.newBucket(t, scheme)) })
		for _, c := range []struct{ encryption, keyID, algorithm string }{
			{encryptNone, "", ""}, {encryptS3, "", "AES256"}, {encryptKMS, testKMSKey, "aws:kms"}, {encryptKMS, "", "aws:kms"},
		} {
			t.Run(c.encryption+" "+c.keyID, func(t *testing.T) {
				storesEncrypted(t, server, encrypting(server.newBucket(t, scheme), c.encryption, c.keyID), c.algorithm)
			})
		}
		t.Run("trial", func(t *testing.T) {
			passesATrial(t, open(t, encrypting(server.newBucket(t, scheme), encryptKMS, testKMSKey)))
		})
		t.Run("unknown key", func(t *testing.T) {
			wantNoWrites(t, encrypting(server.newBucket(t, scheme), encryptKMS, "other"), `lacks the key "other"`, "remote.storage.kms.key.id")
		})
	})

	cfg := encrypting(server.newBucket(t, "s3"), encryptKMS, testKMSKey)
	put(t, open(t, cfg), "a/x", noise(10))
	server.stop()
	server.kmsKey = testKMSKey + ":" + base64.StdEncoding.EncodeToString(make([]byte, 32))
	server.start(t)
	_, err := read(t, open(t, cfg), "a/x", 0, -1)
	wantError(t, err, "cannot use the key that the object was encrypted with")
}

func storesEncrypted(t *testing.T, server *minioServer, cfg Config, algorithm string) {
	b, text := open(t, cfg), []byte("a record in the clear. ")
	b.partSize = smallestPart
	inspector := cfg
	inspector.URL = "s3" + strings.TrimPrefix(cfg.URL, b.loc.scheme)
	for key, size := range map[string]int{"a/empty": 0, "a/whole": 1000, "a/parts": smallestPart + 1000} {
		data := bytes.Repeat(text, size/len(text))
		put(t, b, key, data)
		wantRange(t, b, key, int64(len(data)/2), -1, data[len(data)/2:])
		if got := list(t, b, "a/")[key]; got != int64(len(data)) {
			t.Errorf("%s is listed with %d bytes, want %d", key, got, len(data))
		}
		head := headOf(t, open(t, inspector), key)
		if string(head.ServerSideEncryption) != algorithm || strings.HasSuffix(orZero(head.SSEKMSKeyId), testKMSKey) != (algorithm == "aws:kms") {
			t.Errorf("%s is encrypted by %q with the key %q", key, head.ServerSideEncryption, orZero(head.SSEKMSKeyId))
		}
	}
	// The small object and the two parts are a file each.
	if got, want := server.filesWith(t, b, text), map[bool]int{true: 3}[algorithm == ""]; got != want {
		t.Errorf("%d files on the store's disk hold the text, want %d", got, want)
	}
}

func headOf(t *testing.T, b *Bucket, key string) (head *s3.HeadObjectOutput) {
	must(t, b.request(t.Context(), opProbe, key, func(ctx context.Context, d driver) (err error) {
		head, err = d.(*s3Driver).client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.loc.bucket, Key: new(b.loc.prefix + key)})
		return err
	}))
	return head
}

// wantNoWrites checks that an object, a multipart upload and a trial each fail in the
// given words, and leave nothing. It returns the trial's failed step.
func wantNoWrites(t *testing.T, cfg Config, phrases ...string) Step {
	t.Helper()
	for _, size := range []int{10, 150} {
		b := open(t, cfg)
		b.partSize = 100
		wantError(t, b.Put(t.Context(), "a/x", section(noise(size)), Bulk), phrases...)
		wantEmpty(t, b)
	}
	report := tryBucket(t.Context(), open(t, cfg))
	failed := slices.DeleteFunc(report.Steps, func(s Step) bool { return s.Err == nil })
	if len(failed) != 1 || failed[0].Name != "put" {
		t.Fatalf("got the failed steps %+v, want the put alone", failed)
	}
	t.Log(failed[0].Err)
	wantError(t, failed[0].Err, phrases...)
	wantEmpty(t, open(t, cfg))
	return failed[0]
}

func isWrite(r *http.Request) bool {
	return r.Method == http.MethodPut || r.Method == http.MethodPost && r.URL.Query().Has("uploads")
}

func refuseSaying(status int, code, message string) fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	}
}

func TestTroubleWithTheKeyIsNamed(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		for _, c := range []struct {
			fault              fault
			phrase, permission string
		}{
			{refuse(http.StatusBadRequest, "KMS.NotFoundException"), `lacks the key "alias/firn"`, ""},
			{refuse(http.StatusBadRequest, "KMS.DisabledException"), `cannot use the key "alias/firn": create or enable it`, ""},
			{refuse(http.StatusBadRequest, "KMS.ThrottlingException"), "key service is out of service or overloaded", ""},
			{refuse(http.StatusForbidden, "kms:NotAuthorized"), `denied the use of the key "alias/firn"`, ""},
			{refuseSaying(http.StatusForbidden, codeAccessDenied, "not authorized to perform: kms:GenerateDataKey on resource"), "denied the use of the key", "kms:GenerateDataKey"},
		} {
			b, s := openFake(t, scheme)
			s.inject(first(always, isWrite, c.fault))
			if step := wantNoWrites(t, encrypting(b.cfg, encryptKMS, "alias/firn"), c.phrase); step.Permission != c.permission {
				t.Errorf("%v names the permission %q, want %q", step.Err, step.Permission, c.permission)
			}
		}
	})
}

func TestDenialThatNamesNoKeyMentionsItsPermissionsToo(t *testing.T) {
	b, s := openFake(t, "s3")
	s.inject(first(always, isWrite, refuseSaying(http.StatusForbidden, codeAccessDenied, "on arn:aws:s3:::kms-logs")))
	step := tryBucket(t.Context(), open(t, encrypting(b.cfg, encryptKMS, ""))).Steps[1]
	wantError(t, step.Err, "lack s3:PutObject", "kms:GenerateDataKey and kms:Decrypt")
}

func TestObjectThatCannotBeDecryptedIsNotMissing(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, s := openFake(t, scheme)
		put(t, b, "a/x", noise(10))
		for phrase, f := range map[string]fault{
			"lacks the key that the object was encrypted with": refuse(http.StatusNotFound, "kms:KeyNotFound"),
			"grant kms:GenerateDataKey and kms:Decrypt":        refuseSaying(http.StatusForbidden, codeAccessDenied, "not authorized to perform: kms:Decrypt"),
		} {
			s.inject(first(always, isDownload, f))
			_, err := read(t, b, "a/x", 0, -1)
			wantError(t, err, phrase)
			wantError(t, b.Probe(t.Context()), phrase)
			if errors.Is(err, ErrNotFound) {
				t.Errorf("%v passes for a missing object", err)
			}
		}
	})
}

func TestStoreThatIgnoresEncryptionIsGivenNoMore(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		plain, s := openFake(t, scheme)
		cfg := encrypting(plain.cfg, encryptS3, "")
		wantNoWrites(t, cfg, "without confirming that it is encrypted", "remote.storage.encryption")

		b := open(t, cfg)
		wantError(t, b.Put(t.Context(), "a/x", section(noise(10)), Bulk), "without confirming")
		s.inject(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			t.Errorf("the store got %s %s", r.Method, r.URL)
		})
		wantError(t, b.Put(t.Context(), "a/y", section(noise(10)), Vital), "without confirming")
	})
}
