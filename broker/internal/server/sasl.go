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
	again bool // it is a re-authentication
	clock *time.Timer
	tries int // that are left for ApiVersions

	// A SaslHandshake sets these.
	mechanism string
	exchange  *sasl.Exchange
	bare      bool // the tokens come without requests around them

	done bool
	last reply // the answer that says so, yet to be sent
}

// received is a request and the time of its last byte.
type received struct {
	Request
	at time.Time
}

func (r received) reply(a Answer) reply { return reply{Answer: a, to: r.Header, began: r.at} }

// next waits for a frame, and takes the login that much further.
func (l *login) next() error {
	l.meter(l.guard.MaxLoginBytes + loginOverhead)
	frame, err := l.in.nextOfLogin(l.reading, l.guard.MaxLoginBytes)
	if l.in.release(); err != nil {
		return err
	}
	l.asked.Add(1)
	if l.exchange == nil {
		return l.open(frame)
	}
	return l.authenticate(frame)
}

// meter sets how much TLS may read for a client that is still a stranger.
func (l *login) meter(credit int) {
	if l.tls != nil && !l.again {
		l.tls.wire.credit = credit
	}
}

// open serves ApiVersions, or the SaslHandshake that follows it.
func (l *login) open(frame []byte) error {
	r, err := l.request(frame, kmsg.ApiVersions, kmsg.SASLHandshake)
	switch {
	case err != nil:
		return err
	case r.Header.Key == kmsg.SASLHandshake.Int16():
		return l.choose(r)
	case l.tries == 0:
		return deny(reply{}, "it sent ApiVersions again, and no SaslHandshake")
	}
	answer, err := l.handler.Handle(l.working, r.Request)
	if err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	if l.tries--; !answer.Failed() {
		l.tries = 0
	}
	l.send(r.reply(answer))
	return nil
}

// authenticate answers one of the client's tokens.
func (l *login) authenticate(frame []byte) error {
	r, token, err := l.token(frame)
	if err != nil {
		return err
	}
	if l.again && l.mechanism != l.session.mechanism {
		return deny(reply{}, "it had logged in with %s", l.session.mechanism)
	}
	token, l.done, err = l.exchange.Step(l.reading, token)
	if refusal, ok := errors.AsType[*sasl.Refusal](err); ok {
		return deny(r.refusal(refusal.Message(l.again)), "%w", err)
	}
	switch {
	case err != nil:
	case l.done:
		l.last, err = l.conclude(r, token)
	default:
		l.send(r.challenge(token, 0))
	}
	return err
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
	l.mechanism, l.exchange, l.bare = req.Mechanism, exchange, req.Version == 0
	l.send(r.reply(loginAnswer{resp: resp}))
	return nil
}

// token finds the client's in a frame. If it came bare, the request has no Body.
func (l *login) token(frame []byte) (r received, token []byte, err error) {
	if l.bare {
		r.Header.Key, r.at = kmsg.SASLAuthenticate.Int16(), time.Now()
		return r, frame, nil
	}
	if r, err = l.request(frame, kmsg.SASLAuthenticate, kmsg.SASLHandshake, kmsg.ApiVersions); err != nil {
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

// request decodes a frame, but only if it is of one of these kinds.
func (l *login) request(frame []byte, kinds ...kmsg.Key) (r received, err error) {
	switch {
	case len(frame) < keyLen:
		return r, fmt.Errorf("%w: a frame claims %d bytes", protocol.ErrMalformed, len(frame))
	case !slices.Contains(kinds, kmsg.Key(keyOf(frame))):
		return r, deny(reply{}, "it sent request %d (%s) before it had logged in; the listener needs SASL", keyOf(frame), kmsg.NameForKey(keyOf(frame)))
	}
	r.at = time.Now()
	r.Request, err = l.decode(frame)
	return r, err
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
