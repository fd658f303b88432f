package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/protocol"
)

const (
	// versionTries is how often a client may ask for the versions before its login. One
	// that is too new needs two.
	versionTries = 4
	// loginItems bounds what a request decodes to before the login. Only unknown tags weigh.
	loginItems = 64
)

var illegalState = kerr.IllegalSaslState.Code

// A login is one run of SASL on a connection, with Kafka's states and answers:
//
//	[ApiVersions] → SaslHandshake 0 → bare tokens
//	              → SaslHandshake 1 → SaslAuthenticate requests
type login struct {
	*connection
	again     bool // it is a re-authentication
	mechanism string
	exchange  *sasl.Exchange
}

// received is a request and the time of its last byte.
type received struct {
	Request
	at time.Time
}

func (r received) reply(a Answer) reply { return reply{Answer: a, to: r.Header, began: r.at} }

// awaitHandshake serves ApiVersions until a SaslHandshake comes.
func (l *login) awaitHandshake() (received, error) {
	for tries := versionTries; ; tries-- {
		r, err := l.request(kmsg.ApiVersions, kmsg.SASLHandshake)
		switch {
		case err != nil || r.Header.Key == kmsg.SASLHandshake.Int16():
			return r, err
		case tries == 0:
			return r, deny(reply{}, "it sent ApiVersions again, and no SaslHandshake")
		}
		answer, err := l.handler.Handle(l.working, r.Request)
		if err != nil {
			return r, fmt.Errorf("%w: %w", errRefused, err)
		}
		if !answer.Failed() {
			tries = 1
		}
		l.send(r.reply(answer))
	}
}

// authenticate goes from a SaslHandshake to a new session, and returns the last answer.
func (l *login) authenticate(handshake received) (reply, error) {
	if err := l.choose(handshake); err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithTimeout(l.reading, l.guard.LoginTimeout)
	defer cancel()
	for {
		r, token, err := l.token(handshake.Header.Version)
		if err != nil {
			return reply{}, err
		}
		if l.again && l.mechanism != l.session.mechanism {
			return reply{}, deny(reply{}, "it had logged in with %s", l.session.mechanism)
		}
		token, done, err := l.exchange.Step(ctx, token)
		if refusal, ok := errors.AsType[*sasl.Refusal](err); ok {
			return reply{}, deny(r.refusal(refusal.Message(l.again)), "%w", err)
		}
		switch {
		case err != nil:
			return reply{}, err
		case done:
			return l.conclude(r, token)
		}
		l.send(r.challenge(token, 0))
	}
}

// choose answers a SaslHandshake, and starts its mechanism.
func (l *login) choose(r received) error {
	req := r.Body.(*kmsg.SASLHandshakeRequest)
	resp := &kmsg.SASLHandshakeResponse{Version: req.Version, SupportedMechanisms: l.guard.sasl.Mechanisms()}
	exchange, ok := l.guard.sasl.Start(req.Mechanism)
	if !ok {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return deny(r.reply(loginAnswer{resp: resp, failed: true}), "it asked for the mechanism %.40q, which is not in sasl.enabled.mechanisms", req.Mechanism)
	}
	l.mechanism, l.exchange = req.Mechanism, exchange
	l.send(r.reply(loginAnswer{resp: resp}))
	return nil
}

// token returns the client's next one. If it came bare, the request has no Body.
func (l *login) token(handshakeVersion int16) (r received, token []byte, err error) {
	if handshakeVersion == 0 {
		token, err = l.frame()
		r.Header.Key, r.at = kmsg.SASLAuthenticate.Int16(), time.Now()
		return r, token, err
	}
	if r, err = l.request(kmsg.SASLAuthenticate, kmsg.SASLHandshake, kmsg.ApiVersions); err != nil {
		return r, nil, err
	}
	req, ok := r.Body.(*kmsg.SASLAuthenticateRequest)
	if !ok {
		return r, nil, deny(r.reply(outOfPlace(r.Request)), "it sent %s in the middle of its login", kmsg.NameForKey(r.Header.Key))
	}
	return r, req.SASLAuthBytes, nil
}

// conclude begins the session of an exchange that has succeeded.
func (l *login) conclude(r received, token []byte) (reply, error) {
	s, principal := &l.session, auth.User(l.exchange.User())
	if l.again && principal != s.principal {
		message := fmt.Sprintf("Cannot change principals during re-authentication from User.%s: User.%s", s.principal.Name(), principal.Name())
		return reply{}, deny(r.refusal(message), "it had logged in as %q, and now did as %q", s.principal, principal)
	}
	now := time.Now()
	s.principal, s.mechanism, s.ends = principal, l.mechanism, l.exchange.Expiry()
	if most := l.guard.MaxReauth[l.mechanism]; most > 0 && (s.ends.IsZero() || s.ends.Sub(now) > most) {
		s.ends = now.Add(most)
	}
	if s.ends.IsZero() {
		return r.challenge(token, 0), nil
	}
	return r.challenge(token, max(s.ends.Sub(now), time.Millisecond)), nil // Zero would say that it never ends.
}

// request returns the next, if it is of one of these kinds. No other is even decoded.
func (l *login) request(kinds ...kmsg.Key) (r received, err error) {
	frame, err := l.frame()
	switch {
	case err != nil:
		return r, err
	case len(frame) < keyLen:
		return r, fmt.Errorf("%w: a frame claims %d bytes", protocol.ErrMalformed, len(frame))
	case !slices.Contains(kinds, kmsg.Key(keyOf(frame))):
		return r, deny(reply{}, "it sent request %d (%s) before it had logged in; the listener needs SASL", keyOf(frame), kmsg.NameForKey(keyOf(frame)))
	}
	r.at = time.Now()
	r.Request, err = l.decode(frame)
	return r, err
}

func (l *login) frame() ([]byte, error) {
	l.tls.meter(l.guard.MaxLoginBytes + recordOverhead)
	defer l.in.release()
	frame, err := l.in.nextOfLogin(l.reading, l.guard.MaxLoginBytes)
	if err == nil {
		l.asked.Add(1)
	}
	return frame, err
}

// challenge carries the server's token back the way that the client's came.
func (r received) challenge(token []byte, lifetime time.Duration) reply {
	if r.Body == nil {
		return r.reply(loginAnswer{token: token})
	}
	return r.reply(loginAnswer{resp: &kmsg.SASLAuthenticateResponse{
		Version: r.Header.Version, ErrorMessage: new(""), SASLAuthBytes: token, SessionLifetimeMillis: lifetime.Milliseconds(),
	}})
}

// refusal is empty for a bare token, which has no way to say no.
func (r received) refusal(message string) reply {
	if r.Body == nil {
		return reply{}
	}
	return r.reply(loginAnswer{failed: true, resp: &kmsg.SASLAuthenticateResponse{
		Version: r.Header.Version, ErrorCode: kerr.SaslAuthenticationFailed.Code, ErrorMessage: &message,
	}})
}

// A loginAnswer is a response or, without one, a bare token.
type loginAnswer struct {
	resp   kmsg.Response
	token  []byte
	failed bool
}

func (loginAnswer) Pending() bool         { return false }
func (loginAnswer) Await(context.Context) {}
func (a loginAnswer) Failed() bool        { return a.failed }

func (a loginAnswer) Send(w *protocol.Writer, to protocol.Header) error {
	if a.resp == nil {
		return w.WriteToken(a.token)
	}
	return w.Write(to, a.resp)
}
