package security

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firn/firn/integration/internal/harness"
)

// A desk is a broker with an authorizer, as its operator has it. At Addr everyone is
// a super user, and at the door users log in by SCRAM.
type desk struct {
	*harness.Broker
	t    *testing.T
	door *harness.Endpoint
}

var deskSettings = harness.Settings{
	"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	"sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512", "connection.failed.authentication.delay.ms": "0",
	"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
}

func newDesk(t *testing.T, b *harness.Broker) *desk {
	return &desk{Broker: b, t: t, door: b.Listen("SASL_PLAINTEXT")}
}

func startDesk(t *testing.T, settings ...harness.Settings) *desk {
	d := newDesk(t, harness.NewBroker(t, deskSettings.With(settings...)))
	d.Start()
	return d
}

// says runs a command, whose exit status must be code and whose output, followed by
// its notes, must match a pattern.
func (d *desk) says(stdin, line string, code int, pattern string) {
	d.t.Helper()
	result := d.CLI(stdin, strings.Fields(line)...)
	if said := result.Stdout + result.Stderr; result.Code != code || !regexp.MustCompile(pattern).MatchString(said) {
		d.t.Errorf("firn %s exits with %d, and says:\n%s\nwant %d, and:\n%s", line, result.Code, said, code, pattern)
	}
}

// exactly is the pattern for just these lines.
func exactly(lines ...string) string {
	return "^" + regexp.QuoteMeta(strings.Join(lines, "\n")) + "\n$"
}

// completes checks the words that a Tab offers at the end of a line.
func (d *desk) completes(line, want string) {
	d.t.Helper()
	words := strings.Split(line, " ")
	offered := harness.Output(d.t, harness.Firn(d.t, append([]string{"__completeNoDesc", words[0], words[1], "-b", d.Addr}, words[2:]...)...))
	if got, _, _ := strings.Cut(offered, "\n:"); strings.Join(strings.Fields(got), " ") != want {
		d.t.Errorf("%q completes to %q, want %q", line, offered, want)
	}
}

// takes checks by which of "256" and "512" a user gets in with a password.
func (d *desk) takes(user, password, want string) {
	d.t.Helper()
	login := scram.Auth{User: user, Pass: password}
	var got []string
	for _, mechanism := range []sasl.Mechanism{login.AsSha256Mechanism(), login.AsSha512Mechanism()} {
		client := d.door.Client(kgo.SASL(mechanism))
		switch err := client.Ping(harness.Context(d.t)); {
		case err == nil:
			got = append(got, strings.TrimPrefix(mechanism.Name(), "SCRAM-SHA-"))
		case !errors.Is(err, kerr.SaslAuthenticationFailed):
			d.t.Errorf("%s, by %s: %v", user, mechanism.Name(), err)
		}
		client.Close()
	}
	if strings.Join(got, " ") != want {
		d.t.Errorf("%s gets in with %q by %q, want %q", user, password, got, want)
	}
}
