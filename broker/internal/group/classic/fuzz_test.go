package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Offsets are kept for each topic that a member's metadata names, as its leader would read it.
func FuzzSubscription(f *testing.F) {
	f.Add(reading("a", "b"))
	f.Add([]byte("\x00\x00\x7f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		r := newRig(t)
		a := r.dynamic("a")
		a.req.Protocols[0].Metadata = metadata
		r.form(a)
		var theirs kmsg.ConsumerMemberMetadata
		if theirs.ReadFrom(metadata) != nil {
			return
		}
		for _, topic := range theirs.Topics {
			equal(t, r.Subscribes(topic), true)
		}
		equal(t, len(r.topics.topics) <= len(theirs.Topics), true)
	})
}
