package security

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firn/firn/integration/internal/harness"
)

func TestFirnUserGivesAndTakesLogins(t *testing.T) {
	t.Parallel()
	d := startDesk(t)
	d.says("", "user list", 0, "^There are no SCRAM users")
	d.says("first wörd\r\n", "user create billing", 0, exactly("Created user billing, for SCRAM-SHA-256 and SCRAM-SHA-512."))
	d.takes("billing", "first wörd", "256 512")
	d.says("other", "user create billing", 1, "already exists; 'firn user set-password'")
	d.says("other", "user set-password biling", 1, "does not exist; see 'firn user list'")
	d.says("", "user create reader", 1, "standard input is empty")

	file := filepath.Join(t.TempDir(), "password")
	harness.Check(t, os.WriteFile(file, []byte("second wörd\n"), 0o600))
	d.says("", "user set-password billing --mechanism scram-sha-512 --iterations 5000 --password-file "+file, 0, "for SCRAM-SHA-512.\n$")
	d.takes("billing", "first wörd", "")
	d.takes("billing", "second wörd", "512")
	d.says("third wörd", "user set-password billing --json", 0, `^{\s+"user": "billing",\s+"credentials": \[\s+{\s+"mechanism": "SCRAM-SHA-512",\s+"iterations": 5000\s+}\s+]`)

	d.says("fourth wörd", "user create a/b=c,\x1b", 0, "Created")
	d.says("", "user list", 0, exactly(
		`USER        MECHANISMS                   ITERATIONS`,
		`a/b=c,\x1b  SCRAM-SHA-256,SCRAM-SHA-512  4096`,
		`billing     SCRAM-SHA-512                5000`))
	d.completes("user delete ", "billing")
	d.says("", "user delete billing absent", 1, `"absent" does not exist`)
	d.takes("billing", "third wörd", "512")
	d.says("", "acl add billing --cluster -o describe", 0, "Added 1 ACL")
	d.says("", "user delete billing a/b=c,\x1b", 0, `^Deleted user a/b.*\nDeleted user billing.\nIts ACLs stay[^\n]*\n$`)
	d.takes("billing", "third wörd", "")
	d.says("", "user list --json", 0, `"users": \[\]`)
	if strings.Contains(d.Log(), "wörd") {
		t.Error("a password is in the log")
	}
}

func TestFirnACLGivesAndTakesRights(t *testing.T) {
	t.Parallel()
	d := startDesk(t, harness.Settings{"sasl.scram.initial.username": "billing", "sasl.scram.initial.password": "secret"})
	d.CreateTopic("orders", 1)
	login := kgo.SASL(scram.Auth{User: "billing", Pass: "secret"}.AsSha256Mechanism())
	produce := func(want error) {
		t.Helper()
		client := d.door.Client(login, kgo.DisableIdempotentWrite(), kgo.UnknownTopicRetries(0), kgo.RecordRetries(1))
		if err := client.ProduceSync(harness.Context(t), &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err, want) {
			t.Errorf("producing: got %v, want %v", err, want)
		}
	}
	d.says("", "acl list", 0, "^There are no ACLs")
	d.says("", "acl add billing --producer -t ord --prefixed --dry-run", 0, "^Would add 3 ACLs")
	produce(kerr.TopicAuthorizationFailed)
	d.says("", "acl add billing --producer -t ord --prefixed --transactional-id till,1", 0, "^Added 5 ACLs")
	produce(nil)
	d.says("", "acl add billing --consumer --topic orders --group billing", 0, exactly(
		"Added 3 ACLs.", "",
		"PRINCIPAL     PERMISSION  RESOURCE  NAME     PATTERN  HOST  OPERATIONS",
		"User:billing  allow       topic     orders   literal  *     read,describe",
		"User:billing  allow       group     billing  literal  *     read"))
	member := d.door.Client(login, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	if fetches := member.PollFetches(harness.Context(t)); fetches.NumRecords() != 1 || member.CommitUncommittedOffsets(harness.Context(t)) != nil {
		t.Errorf("a consumer cannot read and commit: %v", fetches.Err())
	}
	member.Close()

	d.says("", "acl add User:billing -o READ,Describe_Configs -t orders", 0, `(?s)^Added 1 ACL\..* describe-configs\n1 ACL was there already`)
	d.says("", "acl add * --deny -o write -t * --host 127.0.0.0/8", 0, "^Added 1 ACL")
	d.says("", "acl add reader -o read -t orders,events", 0, "^Added 2 ACLs")
	produce(kerr.TopicAuthorizationFailed)
	d.says("", "acl list billing --topic orders", 0, exactly(
		"PRINCIPAL     PERMISSION  RESOURCE  NAME    PATTERN   HOST         OPERATIONS",
		"User:*        deny        topic     *       literal   127.0.0.0/8  write",
		"User:billing  allow       topic     ord     prefixed  *            write,create,describe",
		"User:billing  allow       topic     orders  literal   *            read,describe,describe-configs"))
	d.completes("acl remove ", "billing reader")

	d.says("", "acl remove * -t *", 1, "no such ACL.*\nA denial takes --deny")
	d.says("", "acl remove * -t * --deny", 0, "^Removed 1 ACL")
	d.says("", "acl remove billing --all --dry-run", 0, "^Would remove 9 ACLs")
	produce(nil)
	d.says("", "acl remove billing --producer -t ord --prefixed", 0, "^Removed 3 ACLs")
	produce(kerr.TopicAuthorizationFailed)
	d.says("", "acl remove billing --all", 0, "^Removed 6 ACLs")
	d.says("", "acl remove reader -t orders", 0, "^Removed 1 ACL")
	d.says("", "acl list --json", 0, `^{\s+"acls": \[\s+{\s+"resource": "topic",\s+"pattern": "literal",\s+"name": "events",\s+"principal": "User:reader",\s+`+
		`"host": "\*",\s+"operation": "read",\s+"permission": "allow"\s+}\s+]`)
}

func TestFirnQuotaNeedsNoAuthorizerAndFirnACLSaysThatItDoes(t *testing.T) {
	t.Parallel()
	d := &desk{Broker: harness.StartBroker(t), t: t}
	d.says("", "acl list", 1, "has no authorizer.*set authorizer.class.name=")
	d.says("", "quota list", 0, "^There are no quotas")
	d.says("", "quota set --user billing --produce 10MiB --consume 1KiB/s", 0, "1 KiB/s")
	d.says("", "quota set --user User:billing --consume default --cold-read 50MiB", 0, exactly(
		"USER     CLIENT ID  PRODUCE   CONSUME  COLD READ",
		"billing  -          10 MiB/s  -        50 MiB/s"))
	d.says("", "quota set --default-user --client-id till --consume 2KiB --json", 0,
		`"user": null,\s+"default_user": true,\s+"client_id": "till",\s+"default_client_id": false,\s+"limits": {\s+"consumer_byte_rate": 2048\s+}`)
	d.says("", "quota set --default-client-id --produce 1GiB", 0, "1 GiB/s")
	d.Restart()
	d.says("", "quota list", 0, exactly(
		"USER       CLIENT ID  PRODUCE   CONSUME  COLD READ",
		"-          <default>  1 GiB/s   -        -",
		"<default>  till       -         2 KiB/s  -",
		"billing    -          10 MiB/s  -        50 MiB/s"))
	d.says("", "quota delete --default-user", 1, "no such quota")
	d.says("", "quota delete --user billing", 0, "^Deleted")
	d.says("", "quota delete --default-user --client-id till", 0, "^Deleted")
	d.says("", "quota set --default-client-id --produce default", 0, "no limit left")
	d.says("", "quota list --json", 0, `"quotas": \[\]`)
}
