package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
)

// absentKey is what Probe tries to read from a prefix that holds nothing.
const absentKey = "probe-of-a-key-that-does-not-exist"

var errNotS3 = errors.New("it claims to hold an object that it does not list")

// Probe implements [Store]. It asks only about keys under the prefix, and
// writes nothing but a missing bucket, if [Config.CreateBucket] allows that.
func (b *Bucket) Probe(ctx context.Context) error {
	d, err := b.driver()
	if err != nil {
		return err
	}
	switch d := d.(type) {
	case *fileDriver:
		err = b.request(ctx, opProbe, "", func(context.Context, driver) error { return d.probe() })
		if err != nil {
			return fmt.Errorf("the directory %s cannot be used: change remote.storage.url, or the directory's permissions (%w)", d.root, err)
		}
	case service:
		if err = b.probeService(ctx, d); err != nil && !concernsKey(err) {
			return fmt.Errorf("%s (%w)", b.diagnose(err), err)
		}
	}
	return err
}

// creationError is a failure to create the bucket.
type creationError struct{ error }

func (e creationError) Unwrap() error { return e.error }

func (b *Bucket) probeService(ctx context.Context, s service) error {
	page, _, err := b.listPage(ctx, opProbe, "", "", 1)
	if refusedWith(err, codeNoSuchBucket) && b.cfg.CreateBucket {
		err = b.request(ctx, opProbe, "", func(ctx context.Context, _ driver) error { return s.createBucket(ctx) })
		// Brokers that start together race to create it.
		if err != nil && !refusedWith(err, "BucketAlreadyOwnedByYou") && !refusedWith(err, "BucketAlreadyExists") {
			return creationError{err}
		}
		page, _, err = b.listPage(ctx, opProbe, "", "", 1)
	}
	if err != nil {
		return err
	}
	if len(page) > 0 && page[0].Size > 0 {
		if err := b.peek(ctx, page[0].Key); !errors.Is(err, ErrNotFound) {
			return err
		}
		return nil
	}
	// The SDKs take almost any page that a web server sends for an empty listing.
	switch err := b.peek(ctx, absentKey); {
	case err == nil:
		return errNotS3
	case errors.Is(err, ErrNotFound), refusedWith(err, codeAccessDenied): // see resolveDenial
		return nil
	default:
		return err
	}
}

// peek asks for the first byte of an object.
func (b *Bucket) peek(ctx context.Context, key string) error {
	return b.request(ctx, opProbe, key, func(ctx context.Context, d driver) error {
		got, err := d.get(ctx, b.loc.prefix+key, 0, 1)
		if err != nil {
			return err
		}
		return got.Close()
	})
}

// diagnose says what a failed probe means, and which setting to change.
func (b *Bucket) diagnose(err error) string {
	server := "the default endpoint"
	if b.loc.endpoint != nil {
		server = b.loc.endpoint.String()
	}
	r, refused := errors.AsType[*refusal](err)
	_, creating := errors.AsType[creationError](err)
	switch {
	case errors.Is(err, errNoCredentials):
		return "there are no credentials for the store: set remote.storage.access.key and remote.storage.secret.key, or give the broker a role"
	case errors.Is(err, errNotRenewed):
		return "the credentials have run out and their source is failing: check it"
	case refused && r.ofToken():
		return fmt.Sprintf("the session token from %s has expired or is not valid: renew it, or set remote.storage.access.key and remote.storage.secret.key", b.keyring.source())
	case refused && r.ofKeys() && b.keyring.source() != fromSettings:
		return fmt.Sprintf("the store does not accept the credentials from %s: change them there, or set remote.storage.access.key and remote.storage.secret.key", b.keyring.source())
	case creating && !passing(err):
		return fmt.Sprintf("the bucket %q does not exist and could not be created: create it yourself, or change remote.storage.url", b.loc.bucket)
	case refused && r.Code != "":
		return b.diagnoseRefusal(r, server)
	default:
		return b.diagnoseEndpoint(err, server)
	}
}

func (b *Bucket) diagnoseRefusal(r *refusal, server string) string {
	switch r.Code {
	case codeNoSuchBucket:
		return fmt.Sprintf("%s has no bucket %q: create it, change remote.storage.url, or set remote.storage.create.bucket=true", server, b.loc.bucket)
	case "InvalidBucketName":
		return fmt.Sprintf("the store does not allow the bucket name %q: change remote.storage.url", b.loc.bucket)
	case "InvalidAccessKeyId":
		return "the store does not know the access key: change remote.storage.access.key"
	case "SignatureDoesNotMatch":
		return "the secret key does not belong to the access key: change remote.storage.secret.key"
	case "RequestTimeTooSkewed":
		return "this machine's clock is too far from the store's: correct the clock"
	case codeAccessDenied, "AllAccessDisabled":
		return fmt.Sprintf("the credentials may not list and read %s: grant s3:ListBucket and s3:GetObject, or change remote.storage.access.key or remote.storage.url", b)
	case "AuthorizationHeaderMalformed", "InvalidRegion", "PermanentRedirect", "TemporaryRedirect", "IllegalLocationConstraintException":
		if r.Region != "" || r.Code != "AuthorizationHeaderMalformed" || strings.Contains(r.Message, "region") {
			return "the bucket is in another region: set remote.storage.region=" + cmp.Or(r.Region, "<the bucket's region>")
		}
		return "the store cannot read the request's credentials: check remote.storage.access.key and remote.storage.region"
	}
	if r.passing() {
		return server + " is out of service or overloaded: check the store"
	}
	return server + " refused the request: check remote.storage.endpoint and remote.storage.url"
}

// diagnoseEndpoint covers the faults in which no S3 store has spoken.
func (b *Bucket) diagnoseEndpoint(err error, server string) string {
	dns, unresolved := errors.AsType[*net.DNSError](err)
	_, plaintext := errors.AsType[tls.RecordHeaderError](err)
	_, unreachable := errors.AsType[*net.OpError](err)
	r, refused := errors.AsType[*refusal](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "the check of " + server + " was interrupted"
	case unresolved && b.loc.endpoint == nil:
		return "the host " + dns.Name + " is unknown: check remote.storage.region, or set remote.storage.endpoint"
	case unresolved && dns.Name == b.loc.bucket+"."+b.loc.endpoint.Hostname():
		return "the host " + dns.Name + " is unknown: set remote.storage.path.style=true, or change remote.storage.endpoint"
	case unresolved:
		return "the host " + dns.Name + " is unknown: change remote.storage.endpoint"
	case untrusted(err):
		return b.diagnoseCertificate(err, server)
	case plaintext:
		return server + " does not speak TLS: begin remote.storage.endpoint with http://"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing is listening at " + server + ": start the store, or change remote.storage.endpoint"
	case unreachable, errors.Is(err, errStalled), errors.Is(err, context.DeadlineExceeded):
		return server + " does not answer: check the store and the network, or change remote.storage.endpoint"
	case refused && r.Status >= http.StatusInternalServerError:
		return server + " is out of service or overloaded: check the store"
	default:
		return server + " does not answer as an S3 store: check the scheme, host and port in remote.storage.endpoint"
	}
}
