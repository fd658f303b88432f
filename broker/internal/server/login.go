package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/limit"
)

// renewalGap is the least time between two re-authentications of a connection, as in Kafka.
const renewalGap = time.Second

var (
	errLoginTimeout = limit.LoginTimeout.Exceeded(errors.New("it did not log in within connection.authentication.timeout.ms"))
	errExpired      = errors.New("its session has ended, by connections.max.reauth.ms or with its token, and it did not log in again")
)

// A session is what a connection's last login has established.
type session struct {
	principal auth.Principal // empty before the first
	mechanism string
	ends      time.Time // zero for never
	renewed   time.Time // when the last re-authentication began
}

func (s *session) expired(now time.Time) bool { return !s.ends.IsZero() && now.After(s.ends) }

// renewable reports whether a SaslHandshake begins another login. Otherwise it is out of place.
func (s *session) renewable(now time.Time) bool {
	return !s.ends.IsZero() && now.Sub(s.renewed) >= renewalGap
}

// A denial is a login that has failed by the client's doing.
type denial struct {
	error // for the log
	// answer waits for the failure delay. It has no Answer where Kafka just hangs up.
	answer reply
}

func deny(answer reply, format string, args ...any) error {
	return &denial{fmt.Errorf(format, args...), answer}
}

// logIn takes a new connection through what its listener has of TLS and SASL, and then has
// it served. It returns before that is over.
func (c *connection) logIn() {
	l := c.newLogin()
	if c.tls == nil {
		l.proceed(l.next())
		return
	}
	err := c.shakeHands()
	l.done = c.guard.sasl == nil
	l.proceed(err)
}

// proceed follows a step of the first login. Each has a goroutine of its own, so that a
// stranger who is slow to go on holds a new stack, and not the one that the last step grew.
func (l *login) proceed(err error) {
	if err == nil && !l.done {
		l.out.flush()
		l.server.goroutines.Go(func() { l.proceed(l.next()) })
		return
	}
	if err = l.finish(err); err != nil {
		l.end(err)
		return
	}
	l.send(l.last)
	l.server.goroutines.Go(l.serve)
}

// renew carries out a later login, which handshake has begun, and returns its last answer.
func (c *connection) renew(handshake received) (reply, error) {
	c.session.renewed = handshake.at
	l := c.newLogin()
	l.again = true
	err := l.choose(handshake)
	for err == nil && !l.done {
		err = l.next()
	}
	err = l.finish(err)
	return l.last, err
}

// newLogin starts the clock, which finish stops.
func (c *connection) newLogin() *login {
	return &login{connection: c, tries: versionTries, clock: time.AfterFunc(c.guard.LoginTimeout, func() { c.abort(errLoginTimeout) })}
}

// shakeHands makes the client's certificate its principal, unless SASL follows.
func (c *connection) shakeHands() (err error) {
	if err = c.tls.handshake(); err == nil && c.guard.sasl == nil {
		c.session.principal, err = c.guard.certs.Principal(c.tls.ConnectionState())
	}
	if _, limited := limit.Of(err); err == nil || limited || hungUp(err) {
		return err
	}
	return deny(reply{}, "TLS handshake: %w", err)
}

// hungUp reports whether err says only that one side or the other has ended the connection.
func hungUp(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	return system || timedOut(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed)
}

// finish accounts for the outcome of a login.
func (l *login) finish(err error) error {
	l.clock.Stop()
	counters := l.guard.counters(l.mechanism)
	if err == nil {
		l.meter(unmetered)
		counters.succeeded.Add(1)
		return nil
	}
	if l.exchange != nil {
		if refusal, refused := l.exchange.Refused(); refused && hungUp(err) {
			err = &denial{error: refusal}
		}
	}
	if denied, ok := errors.AsType[*denial](err); ok {
		counters.failed.Add(1)
		l.server.denialLog.Do(func() {
			l.server.logger.Warn("a login failed", "client", l.conn.RemoteAddr(), "listener", l.listener, "mechanism", counters.mechanism, "error", err)
		})
		sleep(l.reading, l.guard.FailureDelay)
		l.send(denied.answer)
	}
	return err
}

// outOfPlace answers a SASL request that is no part of a login.
func outOfPlace(req Request) Answer {
	resp := req.Body.ResponseKind()
	switch resp := resp.(type) {
	case *kmsg.SASLHandshakeResponse:
		resp.ErrorCode = illegalState
	case *kmsg.SASLAuthenticateResponse:
		resp.ErrorCode, resp.ErrorMessage = illegalState, new("SaslAuthenticate request received after successful authentication")
	case *kmsg.ApiVersionsResponse:
		resp.ErrorCode = illegalState
	}
	return loginAnswer{resp: resp, failed: true}
}

// sleep reports whether d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
