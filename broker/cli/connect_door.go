package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/broker/internal/auth/sasl"
)

// A door watches a Kafka client's new connections. That client keeps trying, in
// silence, to produce or consume through a broker that will not let it in.
type door struct {
	// shut ends at the first failure that no retry will mend, with a *shutOut as its cause.
	shut  context.Context
	close context.CancelCauseFunc

	reached atomic.Pointer[string] // the last address that took a connection
}

// shutOut is a failure of TLS or of a login.
type shutOut struct {
	addr string
	err  error
}

func (s *shutOut) Error() string {
	return fmt.Sprintf("cannot connect to the broker at %s: %v", s.addr, s.err)
}
func (s *shutOut) Unwrap() error { return s.err }

func watchDoor() *door {
	d := new(door)
	d.shut, d.close = context.WithCancelCause(context.Background())
	return d
}

// OnBrokerConnect hears how a dial, a TLS handshake and a login have ended.
func (d *door) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	addr := net.JoinHostPort(broker.Host, decimal(broker.Port))
	if !undialled(err) {
		d.reached.Store(&addr)
	}
	if cause := doorFault(err); cause != nil {
		d.close(&shutOut{addr, cause})
	}
}

// doorFault finds in err a refused login or certificate, without the Kafka client's words.
func doorFault(err error) error {
	if errors.As(err, new(*sasl.TokenError)) {
		return nil // the provider's fault, which may pass
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok && code == kerr.SaslAuthenticationFailed {
		return brokerError{code, strings.TrimPrefix(err.Error(), code.Error()+": ")}
	}
	if distrust, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return distrust
	}
	// These come bare when the host is not checked.
	if errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.CertificateInvalidError)) {
		return err
	}
	if alert := tlsAlert(err); alert != nil && strings.Contains(alert.Error(), "certificate") {
		return alert
	}
	return nil
}

// tlsAlert finds the other side's objection. Package tls gives it no type of its own.
func tlsAlert(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return op
	}
	return nil
}

// whyShutOut explains a first contact that failed for reasons of TLS or SASL, and
// returns nil for any other.
func (c *client) whyShutOut(ctx context.Context, d *door, err error) error {
	if d.shut.Err() != nil {
		return c.explain(context.Cause(d.shut))
	}
	addr := d.reached.Load()
	if addr == nil || errors.Is(err, errNoAnswer) {
		return nil
	}
	if found, ok := c.sound(ctx, *addr); ok {
		if advice := found.advise(&c.access); advice != "" {
			return fmt.Errorf("the listener at %s %s", *addr, advice)
		}
	}
	return nil
}

// remedy says what to do about a refused login or certificate, if err is one.
func (a *access) remedy(err error) string {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch fault := doorFault(err); {
	case errors.As(err, new(*sasl.TokenError)):
		return "See sasl.oauthbearer.token.endpoint.url in " + a.file
	case fault == nil:
		return ""
	case errors.Is(fault, kerr.SaslAuthenticationFailed) && a.SASL.Mechanism == sasl.OAuthBearer:
		return "The broker's log says what is wrong with the token: it may have expired, or be of another issuer or audience"
	case errors.Is(fault, kerr.SaslAuthenticationFailed):
		return fmt.Sprintf("Check the username and password of sasl.jaas.config in %s, and that the user has a password for %s", a.file, a.SASL.Mechanism)
	case errors.As(fault, new(x509.UnknownAuthorityError)):
		return "Set ssl.truststore.location in " + a.file + " to the authority that signed the broker's certificate"
	case errors.As(fault, new(x509.HostnameError)):
		return "Reach the broker by a name that its certificate has, in --bootstrap-server and in its advertised.listeners, or give it a certificate for this one"
	case isInvalid && invalid.Reason == x509.Expired:
		return "Renew the broker's certificate, or set this machine's clock"
	case tlsAlert(fault) != nil:
		return a.certificateRemedy()
	}
	return "The broker needs another certificate"
}

func (a *access) certificateRemedy() string {
	if a.TLS.KeyStore.Location == "" && a.TLS.Key == "" {
		return "The listener wants a client certificate: set ssl.keystore.location in " + a.file
	}
	return "The listener does not accept the client certificate that " + a.file + " names: it must be current, and signed by an authority in the broker's trust store"
}
