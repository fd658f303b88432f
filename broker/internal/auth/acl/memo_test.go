package acl

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/auth"
)

func TestAConnectionsMemoNeverChangesAnAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := model{allowIfNoACL: rapid.Bool().Draw(t, "allowIfNoACL")}
		r := newRig(Config{AllowIfNoACL: m.allowIfNoACL})
		resources := []Resource{Cluster}
		for _, name := range rapid.SliceOfN(names, 1, 3).Draw(t, "names") {
			resources = append(resources, Topic(name), Group(name))
		}
		var memo Memo
		principal := billing
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				if a := acls.Draw(t, "acl"); !slices.Contains(m.acls, a) {
					r.add(a)
					m.acls = append(m.acls, a)
				}
			},
			"remove": func(*rapid.T) {
				if len(m.acls) > 0 {
					r.remove(m.acls[0])
					m.acls = m.acls[1:]
				}
			},
			"log in": func(t *rapid.T) {
				principal = rapid.SampledFrom([]string{billing, admin, ""}).Draw(t, "principal")
			},
			"": func(t *rapid.T) {
				c := r.Recall(&memo, auth.Principal(principal), host)
				for _, resource := range rapid.SliceOfN(rapid.SampledFrom(resources), 1, 8).Draw(t, "asked") {
					for _, op := range asked {
						if got := c.May(op, resource); got != m.may(principal, host, op, resource) {
							t.Fatalf("%q may %s %v: %v", principal, op, resource, got)
						}
					}
				}
			},
		})
	})
}
