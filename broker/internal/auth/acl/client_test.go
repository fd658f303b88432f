package acl

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/meta"
)

func TestWithoutAnAuthorizerAllIsAllowed(t *testing.T) {
	var none *Authorizer
	c := none.Client(auth.Anonymous, host)
	if err := c.Check(ClusterAction, Cluster); err != nil || !c.MayWriteSomeTopic() || len(none.Stats().Denials) > 0 {
		t.Errorf("something is refused or counted: %v", err)
	}
	// These are Kafka's numbers.
	for r, want := range map[Resource]int32{Topic("t"): 3576, Group("g"): 3400, Cluster: 8096} {
		if got := c.Operations(r); got != want {
			t.Errorf("the operations on %v are %d, want %d", r, got, want)
		}
	}
}

func TestOperationsShowWhatIsImpliedAndNotWhatIsDenied(t *testing.T) {
	r := newRig(Config{}, onTopic(allow, Read, prefixed, "o"), onTopic(allow, AlterConfigs, literal, "*"), onTopic(deny, Read, literal, "orders"))
	if got, want := r.Client(billing, host).Operations(Topic("orders")), int32(1<<Describe|1<<DescribeConfigs|1<<AlterConfigs); got != want {
		t.Errorf("got %b, want %b", got, want)
	}
}

func TestADenialHasItsKindsErrorAndHidesTheName(t *testing.T) {
	r := newRig(Config{})
	c := r.Client(billing, host)
	for resource, want := range map[Resource]error{
		Topic("secret"): kerr.TopicAuthorizationFailed, Group("secret"): kerr.GroupAuthorizationFailed,
		TransactionalID("secret"): kerr.TransactionalIDAuthorizationFailed, Cluster: kerr.ClusterAuthorizationFailed,
	} {
		c.May(Describe, resource)
		if err := c.Check(Describe, resource); !errors.Is(err, want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%v: got %v, want %v", resource, err, want)
		}
	}
	if got, want := r.Stats().Denials, (map[string]int64{"topic": 1, "group": 1, "transactional_id": 1, "cluster": 1}); !maps.Equal(got, want) {
		t.Errorf("counted %v, want %v", got, want)
	}
}

func TestAFloodOfDenialsIsCountedAndLittleOfItLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		r := newRig(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		name := "two\nlines" + strings.Repeat("x", 30_000)
		for range 10_000 {
			_ = r.Client(billing, host).Check(Read, Group(name))
			time.Sleep(time.Millisecond)
		}
		if lines := strings.Count(log.String(), "\n"); lines != logBurst+9 || log.Len() > lines*2*maxLoggedName {
			t.Errorf("ten seconds logged %d lines of %d bytes", lines, log.Len())
		}
		if want := `principal=User:billing client=10.0.0.1 operation=READ resource=GROUP name="two\nlines`; !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%.500s", want, &log)
		}
		if got := r.Stats().Denials["group"]; got != 10_000 {
			t.Errorf("counted %d", got)
		}
	})
}

// crowded has n ACLs: a third each of billing's literal ones, everyone's prefixed ones,
// and other principals'. One of billing's lets it write to the topic "team-3.orders".
func crowded(n int) rig {
	acls := make([]meta.ACL, n)
	for i := range acls {
		acls[i] = onTopic(allow, Write, literal, fmt.Sprintf("team-%d.orders", i))
		switch a := &acls[i]; i % 3 {
		case 1:
			a.Principal, a.Pattern, a.Name = string(everyone.principal), prefixed, fmt.Sprintf("team-%d.", i)
		case 2:
			a.Principal, a.Host = fmt.Sprint("User:app-", i), "10.0.0.0/8"
		}
	}
	return newRig(Config{AllowIfNoACL: true}, acls...)
}

func TestACheckAllocatesNothing(t *testing.T) {
	r := crowded(300)
	allocs := testing.AllocsPerRun(100, func() {
		c := r.Client(billing, host)
		if c.Check(Write, Topic("team-3.orders")) != nil || c.Check(Write, Topic("unclaimed")) != nil || c.May(Write, Topic("team-2.orders")) {
			t.Fatal("a wrong answer")
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

// BenchmarkCheck is all that ACLs add to a produce request for one topic.
func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{30, 30_000} {
		r := crowded(n)
		r.current()
		b.Run(fmt.Sprint(n, " ACLs"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := r.Client(billing, host).Check(Write, Topic("team-3.orders")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkIndex is what the first check waits for after a start, and after a change.
func BenchmarkIndex(b *testing.B) {
	r := crowded(30_000)
	before := r.current()
	r.add(onTopic(allow, Read, literal, "team-3.orders"))
	for name, from := range map[string]*index{"all": {source: meta.Empty().ACLs()}, "one more": before} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				from.following(r.store.Image.ACLs())
			}
		})
	}
}
