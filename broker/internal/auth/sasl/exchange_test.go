package sasl

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	franz "github.com/twmb/franz-go/pkg/sasl"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing's and rapid's T have in common.
type tester interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// passwordServer knows the same users by PLAIN and by both SCRAMs.
func passwordServer(t tester, users map[string]string) *Server {
	salted := map[[2]string]Credential{} // when first asked for, as that is slow
	return serve(t, Config{Mechanisms: []string{Plain, ScramSHA256, ScramSHA512}, Users: users}, func(user, mechanism string) (Credential, bool) {
		password, known := users[user]
		key := [2]string{user, mechanism}
		if known && salted[key].Salt == nil {
			salted[key], _ = NewCredential(mechanism, password, MinIterations)
		}
		return salted[key], known
	})
}

func serve(t tester, cfg Config, lookup Lookup) *Server {
	t.Helper()
	s, err := NewServer(t.Context(), cfg, lookup, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func start(t tester, s *Server, mechanism string) *Exchange {
	t.Helper()
	e, ok := s.Start(mechanism)
	if !ok {
		t.Fatalf("%s is off", mechanism)
	}
	return e
}

func newClient(t tester, login Login) *Client {
	t.Helper()
	c, err := NewClient(login)
	check(t, err)
	return c
}

// logIn carries the messages of a client, ours or franz-go's, to a server.
func logIn(t tester, s *Server, client franz.Mechanism) (*Exchange, error) {
	t.Helper()
	e := start(t, s, client.Name())
	session, message, err := client.Authenticate(t.Context(), "")
	for done := false; err == nil && !done; {
		var answer []byte
		var accepted bool
		if answer, accepted, err = e.Step(t.Context(), message); err != nil {
			break
		}
		if done, message, err = session.Challenge(answer); err == nil && done != accepted {
			t.Fatalf("the client is done: %t; the server: %t", done, accepted)
		}
	}
	if (err == nil) != (e.User() != "") {
		t.Fatalf("the user is %q after the error %v", e.User(), err)
	}
	return e, err
}

// told returns what a client hears of a refusal.
func told(t tester, err error) string {
	t.Helper()
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		t.Fatalf("got %v, want a refusal", err)
	}
	return refusal.Message(false)
}

func TestOnlyTheListedMechanismsStart(t *testing.T) {
	s := serve(t, Config{Mechanisms: []string{ScramSHA512}}, nil)
	for _, mechanism := range []string{Plain, ScramSHA256, OAuthBearer, "GSSAPI", "scram-sha-512", ""} {
		if _, ok := s.Start(mechanism); ok {
			t.Errorf("%q started", mechanism)
		}
	}
	if _, err := NewServer(t.Context(), Config{Mechanisms: []string{"GSSAPI"}}, nil, nil); err == nil {
		t.Error("a server with GSSAPI was made")
	}
}

func TestAnExchangeThatHasEndedTakesNoSecondTry(t *testing.T) {
	s := passwordServer(t, map[string]string{"admin": "secret", "reader": "other"})
	for first, user := range map[string]string{"\x00admin\x00wrong": "", "\x00reader\x00other": "reader"} {
		e := start(t, s, Plain)
		_, _, _ = e.Step(t.Context(), []byte(first))
		if _, done, err := e.Step(t.Context(), []byte("\x00admin\x00secret")); done || err == nil || e.User() != user {
			t.Errorf("after %q: done %t, user %q, error %v", first, done, e.User(), err)
		}
	}
}

// Nothing that the fuzzer makes up holds a secret, so no login may succeed.
func FuzzExchange(f *testing.F) {
	f.Add("\x00admin\x00guess", "")
	f.Add("n,a=admin,n=admin,r=abc,x=y", "c=biws,r=abc,p=AAAA")
	f.Add("n,,\x01auth=Bearer eyJhbGciOiJub25lIn0.e30.\x01host=h\x01\x01", "\x01")
	servers := []*Server{passwordServer(f, map[string]string{"admin": "Ue0q3mK8vXw2LrT6"}), newIssuer(f).server(f, nil)}
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, s := range servers {
			for _, mechanism := range s.Mechanisms() {
				e := start(t, s, mechanism)
				for _, message := range []string{first, second} {
					_, done, err := e.Step(t.Context(), []byte(message))
					if done || err != nil && (len(told(t, err)) > 1000 || len(err.Error()) > 1000) {
						t.Fatalf("%s: done %t, error %v", mechanism, done, err)
					}
				}
			}
		}
	})
}
