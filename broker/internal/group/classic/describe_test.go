package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyAStableGroupShowsItsProtocol(t *testing.T) {
	r := newRig(t)
	r.form(r.static("a"))
	d := r.Describe()
	m := d.Members[0]
	equal(t, d.Protocol+" "+*m.InstanceID+" "+m.ClientHost+" "+string(m.MemberAssignment), "range a /127.0.0.1 a")
	r.dynamic("b").join()
	d = r.Describe()
	equal(t, d.ProtocolType, "consumer")
	equal(t, d.Protocol+string(d.Members[0].ProtocolMetadata), "")
	equal(t, string(d.Members[0].MemberAssignment), "a")
}

func TestAGroupSubscribesToWhatItsMembersReadOrMight(t *testing.T) {
	for name, c := range map[string]struct {
		protocolType string
		metadata     []byte
		want         string
	}{
		"version 0":       {"consumer", (&kmsg.ConsumerMemberMetadata{Topics: []string{"z", "x"}}).AppendTo(nil), "axz"},
		"a later version": {"consumer", []byte{0, 99, 0, 0, 0, 1, 0, 1, 'y', 0xff}, "ay"},
		"no topics":       {"consumer", reading(), "a"},
		"cut short":       {"consumer", []byte{0, 0, 0, 0, 0, 2, 0, 1, 'y'}, "axyz"},
		"nothing":         {"consumer", nil, "axyz"},
		"not consumers":   {"connect", reading("x"), "axyz"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			subscribed := func() (topics string) {
				for _, topic := range []string{"a", "x", "y", "z"} {
					if r.Subscribes(topic) {
						topics += topic
					}
				}
				return topics
			}
			a, b := r.dynamic("a"), r.dynamic("b")
			a.req.ProtocolType, b.req.ProtocolType, b.req.Protocols[0].Metadata = c.protocolType, c.protocolType, c.metadata
			r.form(a, b)
			equal(t, subscribed(), c.want)
			r.failOver()
			equal(t, subscribed(), c.want)
			r.pass(sessionTimeout)
			equal(t, subscribed(), "")
			r.dynamic("a").join()
			equal(t, subscribed(), "axyz")
		})
	}
}
