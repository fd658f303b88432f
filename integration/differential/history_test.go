package differential

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/protocol"
)

// A history is one seeded series of requests, each of which goes to both sides.
type history struct {
	*world
	*rand.Rand
	t        *testing.T
	step     int
	subjects []string             // the topics that its requests are mostly about
	decks    map[kmsg.Key][]int16 // the versions still to be dealt
	cases    []string             // what the generator says of the request that it is making
	reported map[string]bool
	asGuest  bool // its requests are those of a user that ACLs bind

	committer *transactor // see commitInTransaction
}

func (w *world) begin(t *testing.T, name string) *history {
	stream := fnv.New64()
	stream.Write([]byte(name))
	return &history{
		world: w, Rand: rand.New(rand.NewPCG(*seed, stream.Sum64())), t: t,
		subjects: standingTopics, decks: map[kmsg.Key][]int16{}, reported: map[string]bool{},
	}
}

// play makes n moves, each drawn from those given.
func (h *history) play(n int, moves ...func()) {
	for range n {
		pick(h, moves...)()
	}
}

// version deals the advertised versions of a request, all before any again.
func (h *history) version(key kmsg.Key) int16 {
	if len(h.decks[key]) == 0 {
		for _, api := range protocol.NewTable().Versions() {
			for v := api.MinVersion; v <= api.MaxVersion && api.ApiKey == key.Int16(); v++ {
				h.decks[key] = append(h.decks[key], v)
			}
		}
	}
	deck := h.decks[key]
	if len(deck) == 0 {
		h.t.Fatalf("Firn does not advertise %s", key.Name())
	}
	i := h.IntN(len(deck))
	version := deck[i]
	h.decks[key] = slices.Delete(deck, i, i+1)
	return version
}

// provoke says that the next request is a case of a listed difference.
func (h *history) provoke(difference string) { h.cases = append(h.cases, difference) }

// An exchange is one request, on its way to both sides or answered by them.
type exchange struct {
	step        int
	broker      int32
	req         kmsg.Request
	cases       []string
	firn, kafka *call
}

// post sends a request to the broker of that id on each side. Kafka gets a
// version that it has dropped as the oldest one that it has.
func (h *history) post(broker int32, client string, req kmsg.Request) *exchange {
	h.step++
	x := &exchange{step: h.step, broker: broker, req: h.onTheWire(req), cases: h.cases}
	h.cases = nil
	x.firn, x.kafka = h.postTo(h.firn, broker, client, req), h.postTo(h.kafka, broker, client, req)
	return x
}

func (h *history) postTo(s *side, broker int32, client string, req kmsg.Request) *call {
	local := h.onTheWire(req)
	local.SetVersion(max(req.GetVersion(), s.oldest[kmsg.Key(req.Key())]))
	s.localize(local)
	if h.asGuest {
		broker = guestDoor
	}
	return s.post(broker, client, local)
}

// onTheWire returns a copy of req that has only the fields of its version.
func (h *history) onTheWire(req kmsg.Request) kmsg.Request {
	decoded := kmsg.RequestForKey(req.Key())
	decoded.SetVersion(req.GetVersion())
	if err := decoded.ReadFrom(req.AppendTo(nil)); err != nil {
		h.t.Fatalf("a generator made a request that cannot be sent: %v: %+v", err, req)
	}
	return decoded
}

// send is post and finish.
func (h *history) send(broker int32, req kmsg.Request) kmsg.Response {
	return h.finish(h.post(broker, "test", req))
}

// finish compares the answers to an exchange, once its effects have reached
// every broker. It returns Kafka's, or nil if that hung up.
func (h *history) finish(x *exchange) kmsg.Response {
	firn, kafka := h.receive(x, x.firn), h.receive(x, x.kafka)
	h.settle(x.req, firn, kafka)
	h.compare(x, h.firn.answer(firn), h.kafka.answer(kafka))
	return kafka
}

func (h *history) receive(x *exchange, c *call) kmsg.Response {
	resp, err := c.wait()
	if err == nil && resp != nil && resp.GetVersion() != x.req.GetVersion() {
		newer := resp
		newer.SetVersion(x.req.GetVersion())
		resp = x.req.ResponseKind()
		err = resp.ReadFrom(newer.AppendTo(nil))
	}
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", c.side.name, err, x)
	}
	return resp
}

// answer puts resp into the test's terms, and returns what is to be compared of it.
func (s *side) answer(resp kmsg.Response) *node {
	if resp == nil {
		return &node{value: closed}
	}
	s.generalize(resp)
	dropUnreachedAborts(resp)
	n := describe(reflect.ValueOf(resp), "")
	normalize(n)
	return n
}

var particulars = regexp.MustCompile(`(Configs\[.*?\])|\[.*?\]|\d+`)

// kind is a mismatch without its numbers, and without its names but a setting's.
func (m mismatch) kind() string {
	return particulars.ReplaceAllString(fmt.Sprintf("%s %.40s %.40s", m.path, m.firn, m.kafka), "$1")
}

// compare reports each kind of mismatch once, and gives up after a few: the two
// sides may no longer be in the same state.
func (h *history) compare(x *exchange, firn, kafka *node) {
	at := apiVersion{kmsg.Key(x.req.Key()), x.req.GetVersion()}
	n := h.compared[at]
	n.all++
	if failures, successes := firn.outcomes(); failures == 0 || successes > 0 {
		n.withoutError++
	}
	if strings.Contains(firn.String(), "_AUTHORIZATION_FAILED") {
		n.denied++
	}
	h.compared[at] = n

	var news []string
	for _, m := range mismatches("", firn, kafka) {
		if i := slices.IndexFunc(differences, func(d difference) bool { return d.covers(x, m) }); i >= 0 {
			h.met[i] = true
		} else if kind := at.key.Name() + m.kind(); !h.reported[kind] {
			h.reported[kind] = true
			news = append(news, fmt.Sprintf("differs: %s is %s in Firn and %s in Kafka", m.path, m.firn, m.kafka))
		}
	}
	if len(news) > 0 {
		h.t.Errorf("%s\n%s\nFirn:  %s\nKafka: %s", x, strings.Join(news, "\n"), firn, kafka)
	}
	if len(h.reported) > 40 {
		h.t.FailNow()
	}
}

func (x *exchange) String() string {
	return fmt.Sprintf("-seed=%d, step %d: %s version %d to broker %d\nsent:  %s",
		*seed, x.step, kmsg.NameForKey(x.req.Key()), x.req.GetVersion(), x.broker, describe(reflect.ValueOf(x.req), ""))
}
