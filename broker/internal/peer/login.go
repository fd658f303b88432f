package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

// loginTimeout bounds TLS and SASL on one connection.
const loginTimeout = 5 * time.Second

// Credentials are what a broker shows the others. They are safe for concurrent use.
type Credentials struct {
	certs  *certs.Source // nil without TLS
	sasl   *sasl.Client  // nil without SASL
	logger *slog.Logger
	log    rate.Sometimes // callers try again within milliseconds
}

// NewCredentials takes the two halves of the inter-broker protocol, of which either may be
// nil. So is the result, if both are.
func NewCredentials(secure *certs.Config, login *sasl.Login, logger *slog.Logger) (c *Credentials, err error) {
	if secure == nil && login == nil {
		return nil, nil
	}
	c = &Credentials{logger: logger, log: rate.Sometimes{First: 3, Interval: 10 * time.Second}}
	if secure != nil {
		c.certs, err = certs.OpenClient(*secure, logger)
	}
	if login != nil && err == nil {
		c.sasl, err = sasl.NewClient(*login)
	}
	if err != nil {
		return nil, fmt.Errorf("the login to other brokers: %w", err)
	}
	return c, nil
}

// secure returns what to speak through. Its handshake is still to come.
func (c *Credentials) secure(socket net.Conn, host string) net.Conn {
	if c == nil || c.certs == nil {
		return socket
	}
	config := c.certs.Client()
	config.ServerName = host
	return tls.Client(socket, config)
}

// logIn shakes hands and logs in, on a new connection.
func (c *Conn) logIn(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if secure, ok := c.conn.(*tls.Conn); ok {
		if err = secure.HandshakeContext(ctx); err != nil {
			err = fmt.Errorf("TLS handshake: %w; every broker's certificate must name its advertised host, and be trusted by the others", err)
		}
	}
	if err == nil && c.credentials.sasl != nil {
		err = c.authenticate(ctx)
	}
	// A broker that is only slow or gone is the caller's to report.
	if err != nil && ctx.Err() == nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.complain(err)
	}
	return err
}

// renew logs in again if the session is near its end. If that fails the caller reconnects,
// and a lasting fault shows then.
func (c *Conn) renew(ctx context.Context) error {
	if c.renewAt.IsZero() || time.Now().Before(c.renewAt) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	return c.authenticate(ctx)
}

func (c *Conn) authenticate(ctx context.Context) error {
	client := c.credentials.sasl
	session, token, err := client.Authenticate(ctx, "")
	if err != nil {
		return err
	}
	var chosen kmsg.SASLHandshakeResponse
	if err := c.exchange(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: client.Name()}, &chosen); err != nil {
		return fmt.Errorf("SASL handshake: %w; check that it trusts this broker's certificate, if it asks for one, and that its listener has the same protocol", err)
	}
	if err := kerr.ErrorForCode(chosen.ErrorCode); err != nil {
		return fmt.Errorf("SASL handshake: %w; sasl.mechanism.inter.broker.protocol is %s, and it takes [%s]",
			err, client.Name(), strings.Join(chosen.SupportedMechanisms, ","))
	}
	for {
		asked := time.Now()
		var resp kmsg.SASLAuthenticateResponse
		if err := c.exchange(ctx, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token}, &resp); err != nil {
			return fmt.Errorf("%s: %w", client.Name(), err)
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return fmt.Errorf("%s: %w; it must know the user of this broker's sasl.jaas.config", client.Name(), err)
		}
		var done bool
		if done, token, err = session.Challenge(resp.SASLAuthBytes); err != nil {
			return err
		}
		if done {
			c.renewAt = renewal(asked, resp.SessionLifetimeMillis)
			return nil
		}
	}
}

// renewal returns when a session is four fifths over, or zero if it has no end.
func renewal(began time.Time, lifetimeMillis int64) time.Time {
	if lifetimeMillis <= 0 {
		return time.Time{}
	}
	return began.Add(time.Duration(min(lifetimeMillis, math.MaxInt32)) * time.Millisecond * 4 / 5)
}

// alerted reports whether the other side's TLS has ended the connection. In version 1.3 a
// client hears only with its first answer that its certificate was refused.
func alerted(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func (c *Conn) complain(err error) {
	c.credentials.log.Do(func() {
		c.credentials.logger.Warn("cannot log in to another broker", "broker", c.broker, "address", c.conn.RemoteAddr(), "error", err)
	})
}
