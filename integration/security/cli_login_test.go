package security

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// commandBed is a broker with a listener of each protocol, and ACLs. Admin and
// whoever comes in plain text may do anything.
type commandBed struct {
	*harness.Broker
	ca       *harness.Authority
	provider *harness.Provider
	addrs    map[string]string // by protocol
}

// hush is in every secret here, and so must be in no output.
const hush = "hush-hush"

func startCommandBed(t *testing.T, settings ...harness.Settings) *commandBed {
	b := &commandBed{ca: harness.NewAuthority(t), provider: harness.StartProvider(t)}
	b.Broker = harness.NewBroker(t, b.ca.Settings(b.ca.Issue("broker")), b.provider.Settings(), harness.Settings{
		"authorizer.class.name":            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                      "User:ANONYMOUS;User:admin;User:CN=admin",
		"ssl.client.auth":                  "required",
		"sasl.enabled.mechanisms":          "SCRAM-SHA-512",
		"sasl.scram.initial.username":      "admin",
		"sasl.scram.initial.password":      hush,
		"offsets.topic.num.partitions":     "1",
		"group.initial.rebalance.delay.ms": "0",

		"connection.failed.authentication.delay.ms":      "0",
		"listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,OAUTHBEARER",
		"listener.name.sasl_ssl.plain.sasl.jaas.config":  harness.JAAS("PLAIN", `user_admin="`+hush+`" user_billing="`+hush+`" user_reader="`+hush+`"`),
	}.With(settings...))
	b.addrs = map[string]string{"PLAINTEXT": b.Addr}
	for _, protocol := range []string{"SSL", "SASL_SSL", "SASL_PLAINTEXT"} {
		b.addrs[protocol] = b.Listen(protocol).Addr
	}
	b.Start()
	b.CreateTopic("orders", 1)
	return b
}

// client returns properties for a listener, which trust the broker if it has TLS.
func (b *commandBed) client(protocol string, more ...harness.Settings) harness.Settings {
	s := harness.Settings{"security.protocol": protocol}
	if strings.HasSuffix(protocol, "SSL") {
		s = s.With(b.ca.Settings(nil))
	}
	return s.With(more...)
}

// start runs a command whose own timeout is beyond the harness's patience, so that
// waiting for it fails the test.
func (b *commandBed) start(t *testing.T, addr string, properties harness.Settings, stdin *os.File, line string) *harness.Process {
	cmd := harness.Firn(t, append(strings.Fields(line), "--bootstrap-server", addr, "--timeout", "1h")...)
	if properties != nil {
		cmd.Args = append(cmd.Args, "--command-config", properties.File(t))
	}
	if cmd.Stdin = strings.NewReader("paid\n"); stdin != nil {
		cmd.Stdin = stdin
	}
	return harness.Spawn(t, cmd)
}

func expectCommand(t *testing.T, name string, p *harness.Process, code int, pattern string) {
	t.Helper()
	r := p.Wait(t)
	if said := r.Stdout + r.Stderr; r.Code != code || !regexp.MustCompile("(?s)"+pattern).MatchString(said) || strings.Contains(said, hush) {
		t.Errorf("%s: want status %d and %q, got %d and:\n%s", name, code, pattern, r.Code, said)
	}
}

func TestTheCommandLineLogsInOrSaysWhatToWrite(t *testing.T) {
	t.Parallel()
	b, foreign := startCommandBed(t), harness.NewAuthority(t)
	admin, token := b.ca.Issue("admin"), b.provider.Sign(b.provider.Claims("admin"))
	b.provider.Grant("admin", hush, token)
	login := harness.PasswordLogin
	inFile := func(token string) harness.Settings {
		path := filepath.Join(t.TempDir(), "token")
		harness.Check(t, os.WriteFile(path, []byte(token+"\n"), 0o600))
		return harness.Settings{"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": "file://" + path}
	}
	granted := func(secret string) harness.Settings {
		return harness.Settings{
			"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": b.provider.TokenURL,
			"sasl.jaas.config": harness.JAAS("OAUTHBEARER", `clientId="admin" clientSecret="`+secret+`"`),
		}
	}
	stores := func(password string) harness.Settings {
		return harness.Settings{
			"security.protocol":       "SSL",
			"ssl.truststore.location": b.ca.StoreFile, "ssl.truststore.password": harness.StorePassword,
			"ssl.keystore.location": admin.StoreFile, "ssl.keystore.password": password,
		}
	}

	const listed = `^TOPIC.*\norders +1 +1 +on [^\n]*\n$`
	for name, c := range map[string]struct {
		listener   string
		properties harness.Settings
		want       string
	}{
		"PEM":                {"SSL", b.client("SSL", b.ca.Settings(admin)), listed},
		"PKCS#12":            {"SSL", stores(harness.StorePassword), listed},
		"PLAIN":              {"SASL_SSL", b.client("SASL_SSL", login("PLAIN", "admin", hush)), listed},
		"SCRAM-SHA-256":      {"SASL_SSL", b.client("SASL_SSL", login("SCRAM-SHA-256", "admin", hush)), listed},
		"SCRAM-SHA-512":      {"SASL_PLAINTEXT", b.client("SASL_PLAINTEXT", login("SCRAM-SHA-512", "admin", hush)), listed},
		"token file":         {"SASL_SSL", b.client("SASL_SSL", inFile(token)), listed},
		"client credentials": {"SASL_SSL", b.client("SASL_SSL", granted(hush)), listed},

		"nothing for SSL":      {"SSL", nil, `needs TLS\n.*--command-config.*security.protocol=SSL,.*ssl.keystore.location`},
		"nothing for SASL_SSL": {"SASL_SSL", nil, `needs TLS and a SASL login\n.*=SASL_SSL,.*sasl.mechanism=PLAIN or SCRAM-SHA-256 or OAUTHBEARER`},
		"nothing for SASL":     {"SASL_PLAINTEXT", nil, `needs a SASL login\n.*=SASL_PLAINTEXT, sasl.mechanism=SCRAM-SHA-512, sasl.jaas.config`},
		"no login":             {"SASL_SSL", b.client("SSL"), `needs a SASL login\nIn \S+, set security.protocol=SASL_SSL`},
		"no TLS":               {"SASL_SSL", b.client("SASL_PLAINTEXT", login("PLAIN", "admin", hush)), `needs TLS\n.*=SASL_SSL`},
		"needless TLS":         {"PLAINTEXT", b.client("SSL"), `has no TLS\n.*=PLAINTEXT`},
		"needless login":       {"PLAINTEXT", b.client("SASL_PLAINTEXT", login("PLAIN", "admin", hush)), `takes no SASL login\n.*=PLAINTEXT`},
		"another mechanism":    {"SASL_PLAINTEXT", b.client("SASL_PLAINTEXT", login("PLAIN", "admin", hush)), `does not offer PLAIN\n.*sasl.mechanism=SCRAM-SHA-512`},

		"wrong password":      {"SASL_SSL", b.client("SASL_SSL", login("PLAIN", "admin", hush+"!")), `Invalid username or password\nCheck the username`},
		"forged token":        {"SASL_SSL", b.client("SASL_SSL", inFile(token[:len(token)-8])), `invalid_token.*broker's log`},
		"wrong client secret": {"SASL_SSL", b.client("SASL_SSL", granted(hush+"!")), `cannot get a token from .*invalid_client`},
		"wrong store secret":  {"SSL", stores(hush), `ssl.keystore.password does not open it`},
		"untrusted broker":    {"SSL", b.client("SSL", foreign.Settings(admin)), `unknown authority.*\nSet ssl.truststore.location`},
		"untrusted, any host": {"SSL", b.client("SSL", foreign.Settings(admin), harness.Settings{"ssl.endpoint.identification.algorithm": ""}), `\nSet ssl.truststore.location`},
		"no certificate":      {"SSL", b.client("SSL"), `wants a client certificate: set ssl.keystore.location`},
		"foreign certificate": {"SSL", b.client("SSL", b.ca.Settings(foreign.Issue("admin"))), `does not accept the client certificate`},
	} {
		code := 1
		if c.want == listed {
			code = 0
		}
		expectCommand(t, name, b.start(t, b.addrs[c.listener], c.properties, nil, "topic list"), code, c.want)
	}

	// The server that is down comes last, where its error would hide the other's.
	servers := b.addrs["SASL_PLAINTEXT"] + "," + harness.FreeAddr(t)
	expectCommand(t, "one of two servers", b.start(t, servers, nil, nil, "topic list"), 1, "needs a SASL login")

	file := b.client("SASL_SSL", login("PLAIN", "admin", hush), harness.Settings{"bootstrap.servers": b.addrs["SASL_SSL"]}).File(t)
	harness.Eventually(t, "a completion logs in within its two seconds", func() error {
		if offered := harness.Output(t, harness.Firn(t, "__complete", "--command-config", file, "consume", "or")); !strings.HasPrefix(offered, "orders\n") {
			return fmt.Errorf("it offers %q", offered)
		}
		return nil
	})
}

func TestProduceAndConsumeEndWhenTheirLoginIsWithdrawn(t *testing.T) {
	t.Parallel()
	b := startCommandBed(t, harness.Settings{"connections.max.reauth.ms": "2000"})
	addr, properties := b.addrs["SASL_PLAINTEXT"], b.client("SASL_PLAINTEXT", harness.PasswordLogin("SCRAM-SHA-512", "admin", hush))
	input, typed, err := os.Pipe()
	harness.Check(t, err)
	defer input.Close()
	defer typed.Close()
	producer, consumer := b.start(t, addr, properties, input, "produce orders"), b.start(t, addr, properties, nil, "consume orders")
	typeUntil := func(what string, done func() bool) {
		harness.Eventually(t, what, func() error {
			if _, err := typed.WriteString("paid\n"); err != nil || done() {
				return err
			}
			return errors.New("not yet")
		})
	}
	typeUntil("a record has come through", func() bool { return consumer.Stdout() != "" })

	deleted, err := b.Admin().AlterUserSCRAMs(harness.Context(t), []kadm.DeleteSCRAM{{User: "admin", Mechanism: kadm.ScramSha512}}, nil)
	harness.Check(t, err)
	harness.Check(t, deleted.Error())
	typeUntil("both have ended", func() bool { return !producer.Running() && !consumer.Running() })
	expectCommand(t, "produce", producer, 1, `invalid credentials.*Check the username.*records acknowledged`)
	expectCommand(t, "consume", consumer, 1, `invalid credentials.*Check the username`)
}
