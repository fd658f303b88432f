package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// The values of [Config.Encryption].
const (
	encryptNone = "none"
	encryptS3   = "sse-s3"
	encryptKMS  = "sse-kms"
)

// encryptionHeader asks for an algorithm in a request, and confirms it in the answer.
const encryptionHeader = "X-Amz-Server-Side-Encryption"

var (
	errNotEncrypted = errors.New("the store took an object without confirming that it is encrypted, so nothing more is written: " +
		"have the store encrypt, or change remote.storage.encryption, and restart")

	kmsAction = regexp.MustCompile(`\bkms:(GenerateDataKey|Decrypt)\b`)
)

// algorithm is the value of encryptionHeader, and empty if none is to be sent.
func (c Config) algorithm() string {
	switch c.Encryption {
	case encryptS3:
		return "AES256"
	case encryptKMS:
		return "aws:kms"
	}
	return ""
}

func (c Config) checkEncryption(scheme string) error {
	const maxKeyID = 2048 // Amazon's limit
	switch {
	case c.algorithm() == "" && c.Encryption != "" && c.Encryption != encryptNone:
		return errors.New("remote.storage.encryption names no known kind: write none, sse-s3 or sse-kms")
	case scheme == "file" && c.algorithm() != "":
		return errors.New("remote.storage.encryption is set, but a file:// bucket cannot encrypt: remove it and encrypt the disk, or use an s3:// or minio:// bucket")
	case scheme == "file" && c.KMSKeyID != "":
		return errors.New("remote.storage.kms.key.id is set, but a file:// bucket cannot encrypt: remove it and encrypt the disk, or use an s3:// or minio:// bucket")
	case c.KMSKeyID != "" && c.Encryption != encryptKMS:
		return errors.New("remote.storage.kms.key.id is set, but no object would be encrypted with it: remove it, or write remote.storage.encryption=sse-kms")
	case len(c.KMSKeyID) > maxKeyID || strings.ContainsFunc(c.KMSKeyID, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("remote.storage.kms.key.id is no key's name: write its id, alias or ARN, in at most %d ASCII characters without spaces", maxKeyID)
	}
	return nil
}

// confirmEncrypted checks the answer to an object or a part. Some stores ignore the
// request to encrypt, and each further attempt would hand them more in the clear.
func (b *Bucket) confirmEncrypted(a *attempt) error {
	if want := b.cfg.algorithm(); want != "" && a.encryption != want {
		b.unencrypted.Store(true)
		return permanent{errNotEncrypted}
	}
	return nil
}

// withdraw removes an object that was stored in the clear. If it stays, it is an orphan
// as after any failed Put.
func (b *Bucket) withdraw(ctx context.Context, key string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_ = b.Delete(ctx, []string{key})
}

// keyFault is a refusal that concerns the key of encryption, and not the bucket.
type keyFault struct {
	error
	advice string
	action string // the permission that is lacking, if the store named one
}

func (f keyFault) Error() string { return fmt.Sprintf("%s (%v)", f.advice, f.error) }

func (f keyFault) Unwrap() error { return f.error }

func concernsKey(err error) bool {
	_, ok := errors.AsType[keyFault](err)
	return ok
}

// explainKey returns err, as a keyFault if it is one. Amazon's codes for those begin
// with "KMS.", and MinIO's with "kms:".
func (b *Bucket) explainKey(op op, err error) error {
	r, refused := errors.AsType[*refusal](err)
	if !refused {
		return err
	}
	key, remedy := "the key that the object was encrypted with", "restore it in the store's key service"
	switch {
	case op == opPut && b.cfg.KMSKeyID != "":
		key, remedy = fmt.Sprintf("the key %q", b.cfg.KMSKeyID), "create or enable it, or change remote.storage.kms.key.id"
	case op == opPut:
		key, remedy = "its default key", "create or enable it, or change remote.storage.encryption"
	}
	code, message := strings.ToLower(r.Code), strings.ToLower(r.Message)
	ofKMS, action := strings.HasPrefix(code, "kms"), kmsAction.FindString(r.Message)
	f := keyFault{error: err}
	switch {
	case r.Code == codeAccessDenied && action != "", ofKMS && (strings.Contains(code, "denied") || strings.Contains(code, "notauthorized")):
		f.action, f.advice = action, "the store is denied the use of "+key+": grant kms:GenerateDataKey and kms:Decrypt on it"
	case ofKMS && r.passing():
		f.advice = "the store's key service is out of service or overloaded: check it"
	case ofKMS && strings.Contains(code, "notfound"):
		f.advice = "the store lacks " + key + ": " + remedy
	case ofKMS:
		f.advice = "the store cannot use " + key + ": " + remedy
	case r.Code != "NotImplemented" && r.Code != "InvalidArgument" && r.Code != "InvalidRequest", !strings.Contains(message, "encrypt"):
		return err
	case op == opPut && b.cfg.algorithm() != "":
		f.advice = "the store cannot encrypt with " + b.cfg.Encryption + ": give it a key service, or change remote.storage.encryption"
	case op == opPut:
		return err
	default:
		f.advice = "the store cannot use " + key + ": " + remedy
	}
	return f
}
