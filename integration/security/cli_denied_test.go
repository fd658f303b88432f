package security

import (
	"errors"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

func (b *commandBed) allow(t *testing.T, user string, acls *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
	made, err := b.Admin().CreateACLs(harness.Context(t), acls.Allow("User:"+user).ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...))
	for _, acl := range made {
		err = errors.Join(err, acl.Err)
	}
	harness.Check(t, err)
}

func TestCommandsSayWhatACLsRefuseAndNeedNoMoreThanTheySay(t *testing.T) {
	t.Parallel()
	b := startCommandBed(t)
	as := func(user, line string) *harness.Process {
		return b.start(t, b.addrs["SASL_SSL"], b.client("SASL_SSL", harness.PasswordLogin("PLAIN", user, hush)), nil, line)
	}
	refused := func(lines ...string) {
		t.Helper()
		for _, line := range lines {
			expectCommand(t, line, as("reader", line), 1, `firn: [^\n]*not authorized[^\n]*\n.*refuse this to User:reader. 'firn [a-z ]+' needs [A-Z]`)
		}
	}
	works := func(user, line, pattern string) { t.Helper(); expectCommand(t, line, as(user, line), 0, pattern) }
	works("admin", "produce orders", "1 record acknowledged")
	works("admin", "consume orders --group audit --until-end", "^paid")

	changing := []string{
		"topic create new", "topic describe orders", "topic alter orders --retention 1d", "topic alter orders --partitions 2", "topic delete orders",
		"produce orders", "produce orders --acks 1", "produce new", "consume orders", "consume orders --group audit",
		"group reset audit --to start", "group delete audit", "retention explain orders",
	}
	refused(changing...)
	refused("group describe audit", "tier status", "cluster status", "cluster drain 1", "cluster rebalance", "cluster remove 1",
		"acl list", "acl add reader --consumer --topic orders --group audit", "user list", "user delete admin", "quota list")

	// Now the first requests of each command pass, and a later one is refused.
	b.allow(t, "reader", kadm.NewACLs().Topics("orders", "new").Groups("audit").Clusters(), kadm.OpDescribe)
	refused(changing...)
	works("reader", "topic list", `\norders +1 +1 +\? +\? +\?\n$`)
	works("reader", "group list", `\naudit `)
	works("reader", "group describe audit", `Lag: 0`)
	works("reader", "tier status orders", `orders`)
	works("reader", "cluster status", `orders|1 partition|broker 1`)
	b.allow(t, "reader", kadm.NewACLs().Topics("orders"), kadm.OpRead)
	refused("consume orders --group audit")

	// Each of these has only what a refusal names.
	b.allow(t, "billing", kadm.NewACLs().Topics("orders", "new", "made"), kadm.OpWrite)
	works("billing", "produce orders", "^1 record acknowledged")
	b.allow(t, "billing", kadm.NewACLs().Topics("new", "made"), kadm.OpCreate)
	works("billing", "produce new", "1 record acknowledged")
	works("billing", "topic create made", regexp.QuoteMeta("Created topic made.\n"))
	b.allow(t, "billing", kadm.NewACLs().Topics("made"), kadm.OpAlter, kadm.OpDelete)
	works("billing", "topic alter made --partitions 2", "now has 2 partitions")
	works("billing", "topic delete made", "Deleted")
	b.allow(t, "reader", kadm.NewACLs().Groups("audit"), kadm.OpRead)
	works("reader", "group reset audit --to start", "orders")
	works("reader", "consume orders --group audit --until-end", "^paid\npaid\n$")
}
