package formats

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firn/firn/integration/internal/harness"
)

// access is what the commands of a secured site were told, and then listed.
type access struct {
	Passwords map[string]string // by user; each has both mechanisms
	// Listings are what 'firn <key> list' printed, by line and with single spaces.
	Listings map[string][]string
}

// securedSettings name a first user, whom the writer of a fixture deletes.
var securedSettings = harness.Settings{
	"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	"sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512", "sasl.scram.initial.username": "admin", "sasl.scram.initial.password": "admin",
}

func TestEveryFixturesACLsUsersAndQuotasHold(t *testing.T) {
	eachFixture(t, openSecured, secured)
}

func writeSecured(t *testing.T, fixture string) {
	s := newSite(t, secured, nil)
	s.start(anHour)
	s.contents = &contents{Access: &access{Passwords: map[string]string{"billing": "billing", "a/b=c é": "névé"}, Listings: map[string][]string{}}}
	for user, password := range s.Access.Passwords {
		s.run(password, "user", "create", user, "--iterations", "5000")
	}
	for _, line := range []string{
		"user delete admin",
		"acl add billing --cluster -o describe,cluster-action,idempotent-write",
		"acl add billing --producer --consumer -t ord -g a/b%é --transactional-id till --prefixed",
		"acl add CN=reader,O=shop -t * -o all,delete,alter,describe-configs,alter-configs --host 10.0.0.0/8,::1",
		"acl add * --deny -o write -t orders",
		"quota set --user billing --produce 1MiB --consume 2MiB --cold-read 3MiB",
		"quota set --default-user --client-id a/b%é --consume 1TiB",
		"quota set --default-client-id --produce 5GiB",
	} {
		s.run("", strings.Fields(line)...)
	}
	for _, command := range []string{"acl", "user", "quota"} {
		s.Access.Listings[command] = s.listing(command)
	}
	s.awaitDescriptionOf("limits", 3)
	s.brokers[0].Kill()
	s.save(fixture)
}

func openSecured(s *site) {
	door := s.brokers[0].Listen("SASL_PLAINTEXT")
	s.start(anHour)
	for command, want := range s.Access.Listings {
		expect(s, "the list of "+command, s.listing(command), want)
	}
	for user, password := range s.Access.Passwords {
		login := scram.Auth{User: user, Pass: password}
		for _, mechanism := range []sasl.Mechanism{login.AsSha256Mechanism(), login.AsSha512Mechanism()} {
			// Only billing may describe the cluster.
			_, err := kadm.NewClient(door.Client(kgo.SASL(mechanism))).DescribeUserSCRAMs(harness.Context(s.t))
			if user == "billing" && err != nil || user != "billing" && !errors.Is(err, kerr.ClusterAuthorizationFailed) {
				s.t.Errorf("%s, by %s: %v", user, mechanism.Name(), err)
			}
		}
	}
	s.run("", "acl", "remove", "billing", "CN=reader,O=shop", "*", "--all")
	s.run("", "user", "delete", "a/b=c é")
	s.run("", "quota", "set", "--user", "reader", "--produce", "1MiB")
	s.awaitDescriptionOf("limits", 4)
	s.stop()
	s.start(anHour)
	for command, rows := range map[string]int{"acl": 0, "user": 2, "quota": 5} { // with the heading
		expect(s, "the lines in the list of "+command, len(s.listing(command)), rows)
	}
}

func (s *site) run(stdin string, args ...string) string {
	s.t.Helper()
	result := s.CLI(stdin, args...)
	if result.Code != 0 {
		s.t.Fatalf("firn %q: %s", args, result.Stderr)
	}
	return result.Stdout
}

func (s *site) listing(command string) (lines []string) {
	for line := range strings.Lines(s.run("", command, "list")) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

// awaitDescriptionOf waits for a description in the bucket that has a field n times.
func (s *site) awaitDescriptionOf(field string, n int) {
	harness.Eventually(s.t, "the bucket describes the change", func() error {
		paths, _ := filepath.Glob(filepath.Join(s.root, s.bucket(), "cluster/*.json"))
		for _, path := range paths {
			if text, _ := os.ReadFile(path); strings.Count(string(text), `"`+field+`":`) == n {
				return nil
			}
		}
		return errors.New("it has " + strings.Join(paths, ", "))
	})
}
