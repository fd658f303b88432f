package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A mistake is a fault in the settings, or in how etcd is set up. It ends a
// start. A running broker keeps trying, since etcd's side of it may be mended.
type mistake struct {
	message string
	cause   error // etcd's own error, if there is one
}

func (m *mistake) Error() string { return m.message }
func (m *mistake) Unwrap() error { return m.cause }

func isMistake(err error) bool {
	_, ok := errors.AsType[*mistake](err)
	return ok
}

// is reports whether err, from gRPC or from etcd's client, is one of etcd's targets.
func is(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(rpctypes.Error(err), target) })
}

const misnamed = "the certificate of %s is for another name: write that name in etcd.endpoints"

// handshakeFaults are known by their words, as gRPC passes on only text. The
// first match counts.
var handshakeFaults = []struct{ words, advice string }{
	{"x509: certificate has expired", "the certificate of %s has expired or is not valid yet: renew it, or check this machine's clock"},
	{"x509: certificate is valid for", misnamed},
	{"x509: certificate is not valid for", misnamed},
	{"x509: cannot validate certificate for", misnamed},
	{"x509: ", "the certificate of %s is not trusted: set etcd.tls.ca.file to the authority that signed it"},
	{"remote error: tls: certificate required", "%s asks for a client certificate: set etcd.tls.cert.file and etcd.tls.key.file"},
	{"remote error: tls: expired certificate", "%s says that this broker's certificate has expired: renew etcd.tls.cert.file"},
	{"remote error: tls: ", "%s does not accept this broker's certificate: set etcd.tls.cert.file to a client certificate from an authority that etcd trusts"},
}

// explain turns the errors that a person must mend into mistakes.
func (l *link) explain(err error) error {
	var message string
	switch {
	case is(err, rpctypes.ErrAuthFailed):
		message = fmt.Sprintf("it has no user %q with that password: check etcd.username and etcd.password", l.username)
	case is(err, rpctypes.ErrUserEmpty):
		message = "it asks for a user: set etcd.username and etcd.password"
	case is(err, rpctypes.ErrPermissionDenied) && l.username == "":
		message = "it does not let the user named in etcd.tls.cert.file read and write the cluster's keys: " +
			"grant that user readwrite on etcd.prefix, or set etcd.username and etcd.password"
	case is(err, rpctypes.ErrPermissionDenied):
		message = fmt.Sprintf("it does not let user %q read and write the cluster's keys: grant that user readwrite on etcd.prefix, or check etcd.username", l.username)
	case status.Code(err) == codes.Unavailable:
		for _, fault := range handshakeFaults {
			if at := strings.Index(err.Error(), fault.words); at >= 0 {
				return &mistake{message: fmt.Sprintf(fault.advice+" (%s)", l.address, strings.TrimRight(err.Error()[at:], `"`))}
			}
		}
		return err
	default:
		return err
	}
	return &mistake{message, rpctypes.Error(err)}
}

// describe words an error that may pass.
func describe(err error) string {
	text := status.Convert(err).Message()
	switch {
	case strings.Contains(text, "connection refused"):
		return "nothing is listening there"
	case strings.Contains(text, "no such host"):
		return "the host is unknown"
	case strings.Contains(text, context.DeadlineExceeded.Error()):
		return "it does not answer"
	}
	return text
}

// checkScheme returns a mistake if the member answers by the other of http and
// https. By the wrong one it only hangs up, as it may for many reasons.
func (l *link) checkScheme(ctx context.Context) error {
	scheme, advice := "https", " expects TLS: write https:// in etcd.endpoints, and set etcd.tls.ca.file"
	if l.secure {
		scheme, advice = "http", " does not speak TLS: turn that on in etcd, or write http:// in etcd.endpoints and remove the etcd.tls settings"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+l.address+"/version", nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	_, answered := errors.AsType[*tls.CertificateVerificationError](err)
	if err == nil {
		answered = resp.StatusCode == http.StatusOK
		_ = resp.Body.Close()
	}
	if answered {
		return &mistake{message: l.address + advice}
	}
	return nil
}

// greet finds a member that answers, or says why none does.
func (r *router) greet(ctx context.Context) error {
	err := r.choose(ctx)
	if err == nil || isMistake(err) {
		return err
	}
	for _, l := range r.links {
		if wrong := l.checkScheme(ctx); wrong != nil {
			return wrong
		}
	}
	return err
}
