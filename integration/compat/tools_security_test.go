package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// A call is a run of one of Kafka's tools, and a pattern for what it prints.
type call struct {
	as    attempt
	class string
	args  string
	want  string
}

// succeeds is the pattern for a tool that lists ACLs as soon as it has changed them,
// when Kafka may not yet show the change.
const succeeds = ""

func TestKafkaToolsManageUsersACLsAndQuotasAsOnKafka(t *testing.T) {
	g := startGuarded(t)
	user := func(name, password string) attempt {
		return attempt{listener: saslSSL, Mechanism: scram512, User: name, Password: password}
	}
	admin := user("admin", passwordOf("admin"))

	t.Run("users", func(t *testing.T) {
		const configs, auditor = tools + "ConfigCommand", " --entity-type users --entity-name auditor"
		g.compare(t, current,
			call{admin, configs, "--alter --add-config SCRAM-SHA-512=[iterations=8192,password=new-secret]" + auditor, `Completed updating config for user auditor`},
			call{admin, configs, "--describe" + auditor, `'auditor' are SCRAM-SHA-512=iterations=8192`},
			call{user("auditor", "new-secret"), configs, "--alter --delete-config SCRAM-SHA-512" + auditor, `ClusterAuthorizationException`},
			call{admin, configs, "--alter --delete-config SCRAM-SHA-512" + auditor, `Completed updating config for user auditor`},
			call{user("auditor", "new-secret"), current.topics, "--list", wrongScram.pattern},
		)
	})
	t.Run("quotas", func(t *testing.T) {
		const configs = tools + "ConfigCommand"
		g.compare(t, current,
			call{admin, configs, "--alter --add-config producer_byte_rate=1000000,consumer_byte_rate=2000000 --user billing --client till", `Completed`},
			call{admin, configs, "--alter --add-config consumer_byte_rate=3000000 --client-defaults", `Completed`},
			call{admin, configs, "--alter --delete-config consumer_byte_rate --user billing --client till", `Completed`},
			call{admin, configs, "--describe --entity-type users --entity-type clients", `'billing', client-id 'till' are producer_byte_rate=1000000.0\n`},
			call{admin, configs, "--describe --client-defaults", `default client-id are consumer_byte_rate=3000000`},
		)
	})
	for r, acls := range map[release]string{current: tools + "AclCommand", old: "kafka.admin.AclCommand"} {
		t.Run("acls-"+r.version, func(t *testing.T) {
			const grant = "--allow-principal User:reader --consumer --topic ord --group audit --resource-pattern-type prefixed --force"
			const read = "--topic " + guardedTopic + " --partition 0 --offset 0 --max-messages 1"
			reader := attempt{listener: ssl, Identity: g.ca.Issue("reader")}
			g.compare(t, r,
				call{admin, acls, "--add " + grant, succeeds},
				call{admin, acls, "--list --topic orders --resource-pattern-type match", `(?s)User:billing, host=\*, operation=WRITE.*User:reader, host=\*, operation=READ`},
				call{reader, r.console, read, `(?m)^` + firstValue + `$`},
				call{admin, acls, "--remove " + grant, succeeds},
				call{reader, r.topics, "--list", `^\s*$`},
			)
		})
	}
	t.Run("topics-by-each-mechanism", func(t *testing.T) {
		list := func(a attempt) call { return call{a, current.topics, "--list", `^orders\n$`} }
		g.compare(t, current,
			list(attempt{listener: saslSSL, Mechanism: plain, User: "billing", Password: "billing-plain", PKCS12: true}),
			list(attempt{listener: saslSSL, Mechanism: scram256, User: "billing", Password: passwordOf("billing")}),
			list(attempt{listener: saslSSL, Mechanism: bearer, name: "tool", Token: g.provider.Sign(g.provider.Claims("billing"))}),
		)
	})
}

// compare makes each call on both brokers at once.
func (g *guarded) compare(t *testing.T, r release, calls ...call) {
	for _, c := range calls {
		c.as.Protocol, c.as.Trust = c.as.listener, g.ca
		flag := "--command-config"
		if c.class == old.console {
			flag = "--consumer.config"
		}
		var runs []*harness.Process
		for _, broker := range []listeners{g.firn, g.kafka} {
			cmd := r.command(t, c.class, append(strings.Fields(c.args), "--bootstrap-server", broker[c.as.listener], flag, g.properties(c.as, r.version).File(t))...)
			cmd.Args = slices.Insert(cmd.Args, 1, g.allowedURLs())
			runs = append(runs, harness.Spawn(t, cmd))
		}
		firn, kafka := runs[0].Wait(t), runs[1].Wait(t)
		if c.want == succeeds && firn.Code == 0 && kafka.Code == 0 {
			continue
		}
		want := regexp.MustCompile(c.want)
		if c.want == succeeds || firn.Code != kafka.Code || gist(firn) != gist(kafka) || !want.MatchString(gist(firn)) {
			t.Errorf("%s %s: want %s\n Firn, with status %d:\n%s\nKafka, with status %d:\n%s", c.class, c.args, want, firn.Code, gist(firn), kafka.Code, gist(kafka))
		}
	}
}

var exception = regexp.MustCompile(`org\.apache\.kafka\.common\.errors\.\w+`)

// gist is a tool's lines, trimmed and in order, since the tools print sets, and then the first
// of Kafka's exceptions that it logged.
func gist(r harness.Result) string {
	var lines []string
	for line := range strings.Lines(r.Stdout) {
		lines = append(lines, strings.TrimSpace(line)+"\n")
	}
	slices.Sort(lines)
	said := strings.Join(lines, "")
	if r.Code != 0 {
		said += exception.FindString(r.Stderr)
	}
	return said
}
