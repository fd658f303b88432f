package compat

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/firn/firn/integration/internal/harness"
)

// An attempt is one client's try to write a record to the guarded topic and to read
// its first.
type attempt struct {
	name     string
	want     outcome
	listener string

	// The rest goes to goclients as JSON.
	Addr           string
	Protocol       string // if it is not the listener's
	Mechanism      string
	User, Password string
	Token          string
	OldHandshake   bool // version 0, after which SASL's messages go bare
	PKCS12         bool // the client's stores

	Trust    *harness.Authority
	Identity *harness.Identity `json:"-"`
	CertFile string
	KeyFile  string
}

// An outcome is how an attempt should end, on either broker.
type outcome struct {
	pattern string // what any client says of it
	// vague is set where the broker sends no words, so that the client's depend on which
	// of its reads, writes or threads is first to meet the closed connection.
	vague bool
}

const saramaGivesUp = `out of available brokers to talk to$`

var (
	admitted     = outcome{pattern: `^` + firstValue + `$`}
	forbidden    = outcome{pattern: `(?i)authoriz`}
	wrongPlain   = outcome{pattern: `Authentication failed: Invalid username or password`}
	wrongScram   = outcome{pattern: `Authentication failed during authentication due to invalid credentials with SASL mechanism SCRAM`}
	wrongToken   = outcome{pattern: `invalid_token|invalid credentials with SASL mechanism OAUTHBEARER`}
	notOffered   = outcome{pattern: `(?i)mechanism|` + saramaGivesUp}
	needlessSASL = outcome{pattern: `(?i)sasl state|unexpected handshake|` + saramaGivesUp}
	distrusted   = outcome{pattern: `(?i)certificate|SslAuthenticationException`, vague: true}
	dropped      = outcome{pattern: `(?i)EOF|closed|reset|broken pipe|disconnect|timeout|tls|ssl`, vague: true}
)

func (g *guarded) attempts(t *testing.T) []attempt {
	billing, reader, foreign := g.ca.Issue("billing"), g.ca.Issue("reader"), harness.NewAuthority(t)
	expired, misdirected := g.provider.Claims("billing"), g.provider.Claims("billing")
	expired.Expiry, misdirected.Audience = jwt.NewNumericDate(time.Now().Add(-10*time.Minute)), jwt.Audience{"mail"}
	token := g.provider.Sign(g.provider.Claims("billing"))
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(token, ".")[1] + "."

	all := []attempt{
		{name: "certificate in PEM", want: admitted, listener: ssl, Identity: billing},
		{name: "certificate in PKCS12", want: admitted, listener: ssl, Identity: billing, PKCS12: true},
		{name: "certificate without ACL", want: forbidden, listener: ssl, Identity: reader},
		{name: "no certificate", want: dropped, listener: ssl},
		{name: "foreign certificate", want: dropped, listener: ssl, Identity: foreign.Issue("billing")},
		{name: "untrusted broker", want: distrusted, listener: ssl, Identity: billing, Trust: foreign},
		{name: "no TLS", want: dropped, listener: ssl, Protocol: plaintext},
		{name: "needless TLS", want: dropped, listener: plaintext, Protocol: ssl},

		{name: "no login", want: dropped, listener: saslSSL, Protocol: ssl},
		{name: "no login in plain text", want: dropped, listener: saslPlain, Protocol: plaintext},
		{name: "needless login", want: needlessSASL, listener: plaintext, Protocol: saslPlain, Mechanism: scram512, User: "billing", Password: "any"},
		{name: "mechanism that is off", want: notOffered, listener: saslPlain, Mechanism: plain, User: "billing", Password: "billing-plain"},
		{name: "SCRAM in plain text", want: admitted, listener: saslPlain, Mechanism: scram512, User: "billing", Password: passwordOf("billing")},

		{name: "token", want: admitted, Mechanism: bearer, Token: token},
		{name: "token, old handshake", want: admitted, Mechanism: bearer, Token: token, OldHandshake: true},
		{name: "token without ACL", want: forbidden, Mechanism: bearer, Token: g.provider.Sign(g.provider.Claims("reader"))},
		{name: "expired token", want: wrongToken, Mechanism: bearer, Token: g.provider.Sign(expired)},
		{name: "token for another service", want: wrongToken, Mechanism: bearer, Token: g.provider.Sign(misdirected)},
		{name: "forged token", want: wrongToken, Mechanism: bearer, Token: harness.StartProvider(t).Sign(g.provider.Claims("billing"))},
		{name: "unsigned token", want: wrongToken, Mechanism: bearer, Token: unsigned},
	}
	for _, m := range []string{plain, scram256, scram512} {
		password, wrong := passwordOf, wrongScram
		if m == plain {
			password, wrong = func(user string) string { return user + "-plain" }, wrongPlain
		}
		all = append(all,
			attempt{name: m, want: admitted, Mechanism: m, User: "billing", Password: password("billing")},
			attempt{name: m + ", old handshake", want: admitted, Mechanism: m, User: "billing", Password: password("billing"), OldHandshake: true},
			attempt{name: m + " without ACL", want: forbidden, Mechanism: m, User: "reader", Password: password("reader")},
			attempt{name: m + ", wrong password", want: wrong, Mechanism: m, User: "billing", Password: password("reader")},
			attempt{name: m + ", unknown user", want: wrong, Mechanism: m, User: "nobody", Password: password("billing")},
			attempt{name: m + ", wrong password, old handshake", want: dropped, Mechanism: m, User: "billing", Password: "wrong", OldHandshake: true},
		)
	}
	for i := range all {
		a := &all[i]
		a.listener = cmp.Or(a.listener, saslSSL)
		a.Protocol, a.Trust = cmp.Or(a.Protocol, a.listener), cmp.Or(a.Trust, g.ca)
		if a.Identity != nil {
			a.CertFile, a.KeyFile = a.Identity.CertFile, a.Identity.KeyFile
		}
	}
	return all
}

func (a attempt) hasTLS() bool { return strings.HasSuffix(a.Protocol, ssl) }

// A prober is a client that makes attempts. For each, try returns the record that
// it read, or its error.
type prober struct {
	name string
	can  func(attempt) bool
	try  func(*testing.T, []attempt) []string
}

func TestClientsLogInAndAreRefusedAsByKafka(t *testing.T) {
	g := startGuarded(t)
	attempts := g.attempts(t)
	for _, p := range g.probers(t) {
		t.Run(p.name, func(t *testing.T) {
			var both []attempt
			for _, a := range slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool { return !p.can(a) }) {
				for _, broker := range []listeners{g.firn, g.kafka} {
					a.Addr = broker[a.listener]
					both = append(both, a)
				}
			}
			said := p.try(t, both)
			if len(said) != len(both) {
				t.Fatalf("%d attempts have these outcomes: %q", len(both), said)
			}
			for i := 0; i < len(both); i += 2 {
				firn, kafka := said[i], said[i+1]
				// Kafka 4 refuses all SCRAM from librdkafka before 2.6.1, and Firn does not.
				if p.name == "kcat" && strings.HasPrefix(both[i].Mechanism, "SCRAM") && strings.Contains(kafka, wrongScram.pattern) && both[i].want != wrongScram {
					kafka = firn
				}
				both[i].judge(t, firn, kafka)
			}
			t.Logf("compared %d attempts", len(both)/2)
		})
	}
}

var loopbackAddr = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (a attempt) judge(t *testing.T, firn, kafka string) {
	firn, kafka = loopbackAddr.ReplaceAllString(firn, "ADDRESS"), loopbackAddr.ReplaceAllString(kafka, "ADDRESS")
	want := regexp.MustCompile(a.want.pattern)
	if !want.MatchString(firn) || !want.MatchString(kafka) || firn != kafka && !a.want.vague {
		t.Errorf("%s: want %s\n Firn: %s\nKafka: %s", a.name, want, firn, kafka)
	} else if firn != kafka {
		t.Logf("%s:\n Firn: %s\nKafka: %s", a.name, firn, kafka)
	}
}

// severalAtOnce is for a client whose attempts each need a process or a wait.
func severalAtOnce(try func(*testing.T, attempt) string) func(*testing.T, []attempt) []string {
	return func(t *testing.T, attempts []attempt) []string {
		said, slots := make([]string, len(attempts)), make(chan struct{}, 4)
		var trying sync.WaitGroup
		for i, a := range attempts {
			slots <- struct{}{}
			trying.Go(func() {
				defer func() { <-slots }()
				said[i] = try(t, a)
			})
		}
		trying.Wait()
		return said
	}
}
