// Package sasl holds both sides of the mechanisms PLAIN, SCRAM-SHA-256,
// SCRAM-SHA-512 and OAUTHBEARER, and reads the JAAS lines that configure them.
// An exchange turns bytes into bytes; the caller carries them. The only I/O here
// is for OAUTHBEARER, whose keys and tokens come from an identity provider.
package sasl

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"
)

// The mechanisms, as SaslHandshake names them.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// Mechanisms lists every mechanism that this package has.
func Mechanisms() []string { return []string{Plain, ScramSHA256, ScramSHA512, OAuthBearer} }

// Config says how the clients of one listener log in.
type Config struct {
	Mechanisms []string
	Users      map[string]string // PLAIN's passwords, by user
	OAuth      OAuthConfig
}

// Server checks the logins of one listener. It is safe for concurrent use.
type Server struct {
	mechanisms []string
	passwords  passwords
	lookup     Lookup
	tokens     *verifier // nil without OAUTHBEARER
}

// NewServer fails if OAUTHBEARER is on and its keys cannot be read. The context
// bounds only that first reading.
func NewServer(ctx context.Context, cfg Config, lookup Lookup, logger *slog.Logger) (*Server, error) {
	s := &Server{mechanisms: slices.Clone(cfg.Mechanisms), passwords: digestPasswords(cfg.Users), lookup: lookup}
	for _, mechanism := range cfg.Mechanisms {
		if !slices.Contains(Mechanisms(), mechanism) {
			return nil, unknownMechanism(mechanism)
		}
	}
	if slices.Contains(cfg.Mechanisms, OAuthBearer) {
		var err error
		if s.tokens, err = newVerifier(ctx, cfg.OAuth, logger); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func unknownMechanism(name string) error {
	return fmt.Errorf("%s is not a SASL mechanism that Firn has; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", quote(name))
}

// Close stops the refreshing of OAUTHBEARER's keys.
func (s *Server) Close() {
	if s.tokens != nil {
		s.tokens.keys.close()
	}
}

// Mechanisms lists those that are on. The caller must not change it.
func (s *Server) Mechanisms() []string { return s.mechanisms }

// Start begins a login, unless the mechanism is off.
func (s *Server) Start(mechanism string) (*Exchange, bool) {
	if !slices.Contains(s.mechanisms, mechanism) {
		return nil, false
	}
	e := &Exchange{server: s, mechanism: mechanism}
	switch mechanism {
	case Plain:
		e.next = e.plain
	case OAuthBearer:
		e.next = e.bearer
	default:
		e.next = e.scramFirst
	}
	return e, true
}

// Exchange is the broker's side of one login.
type Exchange struct {
	server    *Server
	mechanism string
	next      step // nil once the exchange has ended, either way

	user   string // set only by the step that accepts the login
	expiry time.Time

	pending *Refusal // decided, and waiting for the client's next message
}

// A step answers one message. It sets next if it awaits another.
type step func(ctx context.Context, message string) (answer string, err error)

// Step answers the client's next message, and does not keep it. Once done, the
// client has logged in, and the answer must still be sent. An error is a
// *Refusal, and ends the exchange. Step waits only for OAUTHBEARER's keys, when a
// token names a new one, and no longer than ctx.
func (e *Exchange) Step(ctx context.Context, message []byte) (answer []byte, done bool, err error) {
	current := e.next
	if current == nil {
		return nil, false, e.refuse("a message came after the exchange had ended")
	}
	e.next = nil
	text, err := current(ctx, string(message))
	if err != nil {
		return nil, false, err
	}
	return []byte(text), e.user != "", nil
}

// User is who has logged in, without "User:". It is empty until Step is done.
func (e *Exchange) User() string { return e.user }

// Expiry is when the credential ends, and the session with it; zero for never.
func (e *Exchange) Expiry() time.Time { return e.expiry }

// Refused returns why the login will fail, once that is decided but Step has yet
// to say so. Many clients hang up on OAUTHBEARER's error challenge, unanswered.
func (e *Exchange) Refused() (*Refusal, bool) { return e.pending, e.pending != nil }

// Refusal is a failed login. Its Error is for the broker's log: it holds no
// secret, but may say whether the user exists. The client gets Message.
type Refusal struct {
	mechanism string
	reason    string
	message   string // empty where Kafka says no more than that the credentials are invalid
}

func (r *Refusal) Error() string { return r.reason }

// Message is the text of SASL_AUTHENTICATION_FAILED, as Kafka words it for a
// connection's first login or, if again, for a later one.
func (r *Refusal) Message(again bool) string {
	if r.message != "" {
		return r.message
	}
	during := "authentication"
	if again {
		during = "re-authentication"
	}
	return "Authentication failed during " + during + " due to invalid credentials with SASL mechanism " + r.mechanism
}

// refuse keeps the reason from the client.
func (e *Exchange) refuse(reason string) *Refusal {
	return &Refusal{mechanism: e.mechanism, reason: reason}
}

func (r *Refusal) saying(message string) *Refusal {
	r.message = message
	return r
}

func (e *Exchange) refuseProxy(user, other string) *Refusal {
	return e.refuse("user " + quote(user) + " asked to act as " + quote(other)).
		saying("Authentication failed: Client requested an authorization id that is different from username")
}

// quote makes a stranger's text fit for a line of the log.
func quote(text string) string {
	const most = 100
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}
