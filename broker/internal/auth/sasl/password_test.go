package sasl

import (
	"crypto/pbkdf2"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	franz "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/xdg-go/scram"
	"pgregory.net/rapid"
)

const invalidScram = "Authentication failed during authentication due to invalid credentials with SASL mechanism SCRAM-SHA-256"

func TestAnyNameAndPasswordLogInAndNoOtherPasswordDoes(t *testing.T) {
	// SASLprep would change or refuse the last four.
	text := rapid.StringOfN(rapid.RuneFrom([]rune("aZ2C3D=, \"\\é\u00ad\u00a0\u2168\a")), 1, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		user, password := text.Draw(t, "user"), text.Draw(t, "password")
		mechanism := rapid.SampledFrom([]string{Plain, ScramSHA256, ScramSHA512}).Draw(t, "mechanism")
		s := passwordServer(t, map[string]string{user: password})

		theirs := map[string]franz.Mechanism{
			Plain:       plain.Auth{User: user, Pass: password}.AsMechanism(),
			ScramSHA256: franzscram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
			ScramSHA512: franzscram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
		}[mechanism]
		for _, client := range []franz.Mechanism{theirs, newClient(t, Login{Mechanism: mechanism, User: user, Password: password})} {
			if e, err := logIn(t, s, client); err != nil || e.User() != user || !e.Expiry().IsZero() {
				t.Fatalf("%T logged in as %q until %v: %v", client, e.User(), e.Expiry(), err)
			}
		}
		if _, err := logIn(t, s, newClient(t, Login{Mechanism: mechanism, User: user, Password: password + "\u00ad"})); err == nil {
			t.Fatalf("another password logged in")
		}
	})
}

func TestAClientCannotTellAnUnknownUserFromAWrongPasswordByTheWords(t *testing.T) {
	s := passwordServer(t, map[string]string{"admin": "right-secret"})
	for mechanism, want := range map[string]string{Plain: "Authentication failed: Invalid username or password", ScramSHA256: invalidScram} {
		for _, user := range []string{"admin", "nobody"} {
			_, err := logIn(t, s, newClient(t, Login{Mechanism: mechanism, User: user, Password: "wrong-secret"}))
			if got := told(t, err); got != want {
				t.Errorf("%s told %s %q", mechanism, user, got)
			}
			if logged := err.Error(); !strings.Contains(logged, user) || strings.Contains(logged, "secret") {
				t.Errorf("%s logs %q of %s", mechanism, logged, user)
			}
		}
	}
	_, err := logIn(t, s, newClient(t, Login{Mechanism: ScramSHA256, User: "admin", Password: "wrong"}))
	if refusal, _ := errors.AsType[*Refusal](err); !strings.Contains(refusal.Message(true), "during re-authentication due") {
		t.Errorf("a later login is told %q", refusal.Message(true))
	}
}

func TestFirstMessagesAreAnsweredAsByKafka(t *testing.T) {
	const proxy = "Authentication failed: Client requested an authorization id that is different from username"
	s := passwordServer(t, map[string]string{"admin": "secret"})
	for _, c := range []struct{ mechanism, message, want string }{
		{Plain, "admin\x00admin\x00secret", ""},
		{Plain, "billing\x00admin\x00secret", proxy},
		{Plain, "\x00\x00secret", "Authentication failed: username not specified"},
		{Plain, "\x00admin\x00", "Authentication failed: password not specified"},
		{Plain, "", "Invalid SASL/PLAIN response: expected 3 tokens, got 1"},
		{Plain, "\x00admin\x00secret\x00\x00", "Invalid SASL/PLAIN response: expected 3 tokens, got 4"},

		{ScramSHA256, "n,a=admin,n=admin,r=abc", ""},
		{ScramSHA256, "n,,n=admin,r=abc,tokenauth=false,other=x=y", ""},
		{ScramSHA256, "n,a=billing,n=admin,r=abc", proxy},
		{ScramSHA256, "n,a=billing,n=nobody,r=abc", proxy},
		{ScramSHA256, "n,,n=admin,r=abc,tokenauth=True", invalidScram},
		{ScramSHA256, "p=tls-unique,,n=admin,r=abc", invalidScram},
		{ScramSHA256, "n,,m=must,n=admin,r=abc", invalidScram},
		{ScramSHA256, "n,,n=ad=min,r=abc", invalidScram},
		{ScramSHA256, "n,,n=admin,r=", invalidScram},
		{ScramSHA256, "n,,n=admin,r=abc\n", invalidScram},
	} {
		var got string
		if _, _, err := start(t, s, c.mechanism).Step(t.Context(), []byte(c.message)); err != nil {
			got = told(t, err)
		}
		if got != c.want {
			t.Errorf("%q is told %q, want %q", c.message, got, c.want)
		}
	}
}

func TestAScramClientCannotMakeTheBrokerHoldMuch(t *testing.T) {
	s, most := passwordServer(t, map[string]string{"admin": "secret"}), strings.Repeat("n", maxNonceBytes)
	for rest, want := range map[string]bool{most: true, most + "n": false, "abc,x=" + most: false} {
		if _, _, err := start(t, s, ScramSHA256).Step(t.Context(), []byte("n,,n=admin,r="+rest)); (err == nil) != want {
			t.Errorf("with %d bytes after the name, the error is %v", len(rest), err)
		}
	}
}

// Each last message here is signed with the right password.
func TestTheLastScramMessageMustBelongToItsExchange(t *testing.T) {
	s := passwordServer(t, map[string]string{"admin": "secret"})
	for last, want := range map[string]bool{
		"c=biws,r=NONCE":         true,
		"c=biws,r=abcNONCE":      true, // librdkafka before 2.6.1
		"c=biws,r=NONCE,extra=1": true,
		"c=biws,r=xyzNONCE":      false,
		"c=biws,r=NONCEabc":      false,
		"c=biws,r=abc":           false,
		"c=eSws,r=NONCE":         false,
	} {
		const bare = "n=admin,r=abc,extension=1"
		e := start(t, s, ScramSHA256)
		answer, _, err := e.Step(t.Context(), []byte("n,,"+bare))
		check(t, err)
		fields := strings.Split(string(answer), ",")
		salt, err := base64.StdEncoding.DecodeString(fields[1][2:])
		check(t, err)
		salted, err := pbkdf2.Key(scram.SHA256, "secret", salt, MinIterations, 32)
		check(t, err)

		signed := strings.Replace(last, "NONCE", fields[0][2:], 1)
		key := sign(scram.SHA256, salted, "Client Key")
		subtle.XORBytes(key, key, sign(scram.SHA256, digest(scram.SHA256, key), bare+","+string(answer)+","+signed))
		message := []byte(signed + ",p=" + base64.StdEncoding.EncodeToString(key))
		if _, done, err := e.Step(t.Context(), message); done != want {
			t.Errorf("%s: done %t, error %v", last, done, err)
		}

		replay := start(t, s, ScramSHA256)
		_, _, err = replay.Step(t.Context(), []byte("n,,"+bare))
		check(t, err)
		if _, done, _ := replay.Step(t.Context(), message); done {
			t.Errorf("%s logged in when it was replayed", last)
		}
	}
}

func TestAScramClientDistrustsTheBroker(t *testing.T) {
	client := newClient(t, Login{Mechanism: ScramSHA256, User: "admin", Password: "secret"})
	for _, answers := range [][]string{
		{"r=NONCEx,s=c2FsdA==,i=16385"},
		{"r=NONCEx,s=c2FsdA==,i=1"},
		{"r=other,s=c2FsdA==,i=4096"},
		{"r=NONCEx,s=c2FsdA==,i=4096", "v=AAAA"},
		{"r=NONCEx,s=c2FsdA==,i=4096", ""},
	} {
		session, first, err := client.Authenticate(t.Context(), "")
		check(t, err)
		_, nonce, _ := strings.Cut(string(first), ",r=")
		for i, answer := range answers {
			done, _, err := session.Challenge([]byte(strings.Replace(answer, "NONCE", nonce, 1)))
			if done || (err != nil) != (i == len(answers)-1) {
				t.Errorf("%q of %q: done %t, error %v", answer, answers, done, err)
			}
		}
	}
}
