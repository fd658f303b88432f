package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	perIPKey     = "max.connections.per.ip"
	overridesKey = "max.connections.per.ip.overrides"
)

// Network holds the limits on what crosses clients' connections. In each, the
// largest value of its type means no limit.
type Network struct {
	MaxRequestBytes int
	// MemoryBytes bounds the frames that are being read or appended. It is at least
	// MaxRequestBytes.
	MemoryBytes int64
	// ResponseBytes bounds what requests hold from then until they are answered.
	ResponseBytes int64
	// These are positive.
	IdleTimeout, ReadTimeout, WriteTimeout time.Duration
	// SendBuffer and ReceiveBuffer are -1 to leave the size to the kernel.
	SendBuffer, ReceiveBuffer int
}

// Connections holds the limits on their number.
type Connections struct {
	Max, PerIP int
	// Overrides replaces PerIP, by address or host name.
	Overrides map[string]int
}

func (l *loader) buildNetwork() {
	const budget, request = "queued.max.request.bytes", "socket.request.max.bytes"
	largest := l.get(request).int64()
	if !l.isSet(budget) {
		l.derived[budget] = value(strconv.FormatInt(max(l.get(budget).int64(), largest), 10))
	}
	l.Network = Network{
		MaxRequestBytes: int(largest),
		MemoryBytes:     l.get(budget).orNoLimit(),
		ResponseBytes:   l.get("queued.max.response.bytes").orNoLimit(),
		IdleTimeout:     duration(l.get("connections.max.idle.ms").orNoLimit()),
		ReadTimeout:     l.get("socket.request.read.timeout.ms").duration(),
		WriteTimeout:    l.get("socket.response.write.timeout.ms").duration(),
		SendBuffer:      l.get("socket.send.buffer.bytes").int(),
		ReceiveBuffer:   l.get("socket.receive.buffer.bytes").int(),
	}
	if l.Network.MemoryBytes < largest {
		l.stop(budget, "it leaves no room for a request of "+request, fmt.Sprintf("write %s=%d, or lower %s", budget, largest, request))
	}
	if l.connections().admitsNobody() {
		l.stop(perIPKey, "no client could connect", "raise it, or list those that may, as in "+overridesKey+"=10.0.0.1:5")
	}
}

// orNoLimit turns 0 and -1 into the largest number.
func (v value) orNoLimit() int64 {
	if n := v.int64(); n > 0 {
		return n
	}
	return math.MaxInt64
}

func (b *Broker) connections() Connections {
	c := Connections{Max: b.get("max.connections").int(), PerIP: b.get(perIPKey).int()}
	for _, item := range b.get(overridesKey).list() {
		if c.Overrides == nil {
			c.Overrides = map[string]int{}
		}
		host, count, _ := parseHostCount(item)
		c.Overrides[host] = count
	}
	return c
}

func (c Connections) admitsNobody() bool { return c.PerIP == 0 && len(c.Overrides) == 0 }

var hostCounts = kind{kmsg.ConfigTypeString, "a list of host:count", func(v string) (string, error) {
	for _, item := range split(v) {
		if _, _, ok := parseHostCount(item); !ok {
			return "", errRange
		}
	}
	return strings.Join(split(v), ","), nil
}}

// As in Kafka, the count follows the last colon, so an IPv6 address needs no brackets.
var hostCountSyntax = regexp.MustCompile(`^\[?([\w.:%-]+)\]?\s*:\s*(\d+)$`)

func parseHostCount(item string) (host string, count int, ok bool) {
	m := hostCountSyntax.FindStringSubmatch(item)
	if m == nil {
		return "", 0, false
	}
	n, err := strconv.ParseInt(m[2], 10, 32)
	return m[1], int(n), err == nil && (endpoint{host: m[1]}.ip().IsValid() || !strings.Contains(m[1], ":"))
}
