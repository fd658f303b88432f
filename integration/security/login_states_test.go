package security

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// loginSettings has three listeners: one without SASL, one whose sessions have no end, and
// one whose sessions last an hour.
func loginSettings(open, endless, hourly string) harness.Settings {
	return plainUsers("ENDLESS").With(plainUsers("HOURLY"), harness.Settings{
		"listeners":                      "PLAINTEXT://" + open + ",ENDLESS://" + endless + ",HOURLY://" + hourly,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,ENDLESS:SASL_PLAINTEXT,HOURLY:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256",

		"listener.name.endless.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.hourly.scram-sha-256.sasl.jaas.config":  "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.hourly.plain.connections.max.reauth.ms": "3600000",
	})
}

func TestLoginsGoAndFailStepByStep(t *testing.T) {
	t.Parallel()
	b, endless, hourly := harness.NewBroker(t), harness.FreeAddr(t), harness.FreeAddr(t)
	b.Settings = b.Settings.With(loginSettings(b.Addr, endless, hourly), harness.Settings{"connection.failed.authentication.delay.ms": "1"})
	b.Start()
	converse(t, b.Addr, endless, hourly)

	awaitLogged(t, b, "the cluster has no SCRAM user")
	awaitLogged(t, b, "a login failed", "listener=ENDLESS", "mechanism=PLAIN", "client=127.0.0.1:", "reader")
	if log := b.Log(); strings.Contains(log, "-secret") || strings.Contains(log, "a-guess") {
		t.Errorf("a password is in the log:\n%s", log)
	}
}

// This is what makes the expectations Kafka's.
func TestKafkasLoginsGoAndFailTheSameWay(t *testing.T) {
	harness.OnlyFull(t)
	open, endless, hourly, controller := harness.FreeAddr(t), harness.FreeAddr(t), harness.FreeAddr(t), harness.FreeAddr(t)
	settings := loginSettings(open, endless, hourly).With(harness.Settings{"controller.quorum.voters": "1@" + controller})
	settings["listeners"] += ",CONTROLLER://" + controller
	harness.NewKafka(t, settings).Launch()
	harness.Eventually(t, "Kafka answers", func() error {
		_, err := harness.NewEndpoint(t, hourly, 1).Client(byPlain("admin")).Request(harness.Context(t), new(kmsg.MetadataRequest))
		return err
	})
	converse(t, open, endless, hourly)
}

func converse(t *testing.T, open, endless, hourly string) {
	const (
		chosen     = "ok [PLAIN SCRAM-SHA-256]"
		forever    = "ok for 0 ms"
		anHour     = "ok for 3600000 ms"
		noShake    = "ILLEGAL_SASL_STATE []"
		noToken    = "ILLEGAL_SASL_STATE: SaslAuthenticate request received after successful authentication"
		failed     = "SASL_AUTHENTICATION_FAILED: "
		noSuchUser = failed + "Authentication failed: Invalid username or password"
	)
	good, bad := plainToken("reader", "reader-secret"), plainToken("reader", "a-guess")
	for _, c := range []struct {
		name, addr, want string
		steps            func(v visitor) []string
	}{
		{"the usual way", endless, "ok | " + chosen + " | " + forever + " | answered | ok", func(v visitor) []string {
			return []string{v.versions(), v.handshake(1, "PLAIN"), v.authenticate(good), v.metadata(), v.versions()}
		}},
		{"bare tokens", endless, chosen + " | 0 bytes | answered", func(v visitor) []string {
			return []string{v.handshake(0, "PLAIN"), v.bareToken(good), v.metadata()}
		}},
		{"a client that is too new", endless, "16 bytes | ok | " + forever, func(v visitor) []string {
			return []string{v.raw(framed(&kmsg.ApiVersionsRequest{Version: 99})), v.versions(), v.logIn("reader")}
		}},
		{"a wrong password", endless, chosen + " | " + noSuchUser + " | closed", func(v visitor) []string {
			return []string{v.handshake(1, "PLAIN"), v.authenticate(bad), v.authenticate(good)}
		}},
		{"a wrong bare token", endless, chosen + " | closed", func(v visitor) []string {
			return []string{v.handshake(0, "PLAIN"), v.bareToken(bad)}
		}},
		{"an unknown user", endless, noSuchUser, func(v visitor) []string { return []string{v.logIn("billing")} }},
		{"an unknown SCRAM user", endless, chosen + " | " + failed + "Authentication failed during authentication due to invalid credentials with SASL mechanism SCRAM-SHA-256",
			func(v visitor) []string {
				got := []string{v.handshake(1, "SCRAM-SHA-256"), v.authenticate([]byte("n,,n=billing,r=nonce"))}
				if got[1] == forever { // Firn does not let on yet that there is no such user.
					got[1] = v.authenticate([]byte("c=biws,r=nonce,p=cHJvb2Y="))
				}
				return got
			}},
		{"a mechanism that is off", endless, "UNSUPPORTED_SASL_MECHANISM [PLAIN SCRAM-SHA-256] | closed", func(v visitor) []string {
			return []string{v.handshake(1, "GSSAPI"), v.handshake(1, "PLAIN")}
		}},
		{"no login", endless, "ok | closed", func(v visitor) []string { return []string{v.versions(), v.metadata()} }},
		{"no handshake", endless, "closed", func(v visitor) []string { return []string{v.authenticate(good)} }},
		{"versions twice", endless, "ok | closed", func(v visitor) []string { return []string{v.versions(), v.versions()} }},
		{"two handshakes", endless, chosen + " | " + noShake + " | closed", func(v visitor) []string {
			return []string{v.handshake(1, "PLAIN"), v.handshake(1, "PLAIN"), v.authenticate(good)}
		}},
		{"versions after the handshake", endless, chosen + " | ILLEGAL_SASL_STATE | closed", func(v visitor) []string {
			return []string{v.handshake(1, "PLAIN"), v.versions(), v.authenticate(good)}
		}},
		{"a huge frame", endless, "closed", func(v visitor) []string { return []string{v.raw([]byte{0, 0x10, 0, 0})} }},
		{"SASL after the login", endless, forever + " | " + noShake + " | " + noToken + " | answered", func(v visitor) []string {
			return []string{v.logIn("reader"), v.handshake(1, "PLAIN"), v.authenticate(good), v.metadata()}
		}},
		{"SASL on a listener without", open, noShake + " | " + noToken + " | answered", func(v visitor) []string {
			return []string{v.handshake(1, "PLAIN"), v.authenticate(good), v.metadata()}
		}},
		{"a renewal", hourly, anHour + " | answered | " + anHour + " | answered", func(v visitor) []string {
			return []string{v.logIn("reader"), v.metadata(), v.logIn("reader"), v.metadata()}
		}},
		{"a renewal as another user", hourly, anHour + " | " + failed + "Cannot change principals during re-authentication from User.reader: User.admin | closed",
			func(v visitor) []string { return []string{v.logIn("reader"), v.logIn("admin"), v.metadata()} }},
		{"a renewal with a wrong password", hourly, anHour + " | " + chosen + " | " + noSuchUser + " | closed", func(v visitor) []string {
			return []string{v.logIn("reader"), v.handshake(1, "PLAIN"), v.authenticate(bad), v.metadata()}
		}},
		{"a renewal by another mechanism", hourly, anHour + " | " + chosen + " | closed", func(v visitor) []string {
			return []string{v.logIn("reader"), v.handshake(1, "SCRAM-SHA-256"), v.authenticate([]byte("n,,n=reader,r=nonce"))}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := visit(t, c.addr)
			v.expect(c.want, c.steps(v)...)
		})
	}
}
