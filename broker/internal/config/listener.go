package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

// Listener is one address on which the broker serves clients.
type Listener struct {
	// Name is in upper case.
	Name string
	// Bind is a host:port. An empty host is every interface, and port 0 any
	// free port.
	Bind string
	// AdvertisedHost is never empty. An IPv6 address has no brackets.
	AdvertisedHost string
	// AdvertisedPort is 0 for the port that was bound.
	AdvertisedPort int32

	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. TLS and SASL are each nil
	// if it goes without, and the rest is zero if it has neither.
	Protocol string
	TLS      *certs.Config
	SASL     *sasl.Config
	// LoginTimeout bounds the time from a connection's accept to the end of TLS and SASL.
	LoginTimeout time.Duration
	// FailureDelay is the pause before a failed login is answered.
	FailureDelay time.Duration
	// MaxLoginBytes bounds a request before the SASL login.
	MaxLoginBytes int
	// MaxReauth is how long a login lasts, by mechanism, or 0 for no limit.
	MaxReauth map[string]time.Duration
}

const (
	listenersKey  = "listeners"
	advertisedKey = "advertised.listeners"
	protocolsKey  = "listener.security.protocol.map"
)

// An endpoint is one item of listeners or advertised.listeners.
type endpoint struct {
	name, host string
	port       int32
}

// An IPv6 host may come with or without brackets, as in Kafka.
var endpointSyntax = regexp.MustCompile(`^([\w.-]+)://\[?([\w.:%-]*)\]?:(\d+)$`)

func (e endpoint) address() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

// bound returns the address that the listener binds.
func (l Listener) bound() endpoint {
	e, _ := parseEndpoint(l.Name + "://" + l.Bind)
	return e
}

// ip is invalid if the host is a name, or empty.
func (e endpoint) ip() netip.Addr {
	ip, _ := netip.ParseAddr(e.host)
	return ip
}

func (e endpoint) loopback() bool {
	return e.ip().IsLoopback() || strings.EqualFold(e.host, "localhost")
}

// clashes applies Kafka's rule: two listeners share a port only if one has an
// IPv4 address and the other an IPv6 address.
func (e endpoint) clashes(other endpoint) bool {
	a, b := e.ip(), other.ip()
	return e.port != 0 && e.port == other.port && (!a.IsValid() || !b.IsValid() || a.Is4() == b.Is4())
}

func find(endpoints []endpoint, name string) (endpoint, bool) {
	i := slices.IndexFunc(endpoints, func(e endpoint) bool { return e.name == name })
	if i < 0 {
		return endpoint{}, false
	}
	return endpoints[i], true
}

func (l *loader) buildListeners() {
	faults := len(l.faults)
	bound, advertised, protocols := l.endpoints(listenersKey), l.endpoints(advertisedKey), l.protocols()
	if len(l.faults) > faults {
		return
	}
	if len(bound) == 0 {
		l.stop(listenersKey, "it names no listener for clients", "write, for example, "+example(brokerSettings[listenersKey]))
	}
	for i, e := range bound {
		if slices.ContainsFunc(bound[:i], e.clashes) {
			l.stop(listenersKey, fmt.Sprintf("two listeners have port %d", e.port), "write another port for "+e.name)
		}
		if protocols[e.name] == "" {
			pairs := append(l.static[protocolsKey].list(), e.name+":PLAINTEXT")
			l.stop(protocolsKey, "it gives no protocol for the listener "+e.name, "write "+protocolsKey+"="+strings.Join(pairs, ","))
		}
		public := l.advertise(e, advertised)
		l.Listeners = append(l.Listeners, Listener{
			Name: e.name, Bind: e.address(), AdvertisedHost: public.host, AdvertisedPort: public.port, Protocol: protocols[e.name],
		})
	}
	for _, e := range advertised {
		if _, ok := find(bound, e.name); !ok {
			l.stop(advertisedKey, e.name+" is not in listeners", fmt.Sprintf("remove it, or add %s://:%d to listeners", e.name, e.port))
		}
	}
}

// endpoints parses a list of listeners, less those of Kafka's controller.
func (l *loader) endpoints(key string) []endpoint {
	var endpoints []endpoint
	for _, item := range l.get(key).list() {
		e, ok := parseEndpoint(item)
		_, repeated := find(endpoints, e.name)
		switch {
		case !ok:
			l.stop(key, fmt.Sprintf("%q is not NAME://host:port, with a port up to 65535", item), "write, for example, "+key+"=PLAINTEXT://localhost:9092")
		case repeated:
			l.stop(key, "two listeners are named "+e.name, "write another name for one, and add it to "+protocolsKey)
		case !l.isController(e.name):
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}

func parseEndpoint(item string) (endpoint, bool) {
	m := endpointSyntax.FindStringSubmatch(item)
	if m == nil {
		return endpoint{}, false
	}
	port, err := strconv.ParseUint(m[3], 10, 16)
	e := endpoint{strings.ToUpper(m[1]), m[2], int32(port)}
	return e, err == nil && (e.ip().IsValid() || !strings.Contains(e.host, ":"))
}

func (l *loader) controllerNames() []string {
	return split(strings.ToUpper(cmp.Or(l.inputs["controller.listener.names"].text, "CONTROLLER")))
}

func (l *loader) isController(name string) bool { return slices.Contains(l.controllerNames(), name) }

// controllerListeners names the listeners that endpoints drops.
func (l *loader) controllerListeners() []string {
	var names []string
	for _, item := range l.get(listenersKey).list() {
		if e, ok := parseEndpoint(item); ok && l.isController(e.name) {
			names = append(names, "the "+e.name+" listener")
		}
	}
	return names
}

// protocols maps listener names to security protocols.
func (l *loader) protocols() map[string]string {
	protocols := map[string]string{}
	for _, item := range l.get(protocolsKey).list() {
		name, protocol, _ := strings.Cut(item, ":")
		name = strings.ToUpper(strings.TrimSpace(name))
		protocol, err := securityProtocol.parse(protocol)
		switch {
		case err != nil:
			l.stop(protocolsKey, fmt.Sprintf("%q names no protocol: %v", item, err), "write it as "+name+":PLAINTEXT")
		case protocols[name] != "":
			l.stop(protocolsKey, name+" is there twice", "remove one")
		}
		protocols[name] = protocol
	}
	return protocols
}

// advertise returns the address that the clients of a listener are told.
func (l *loader) advertise(bound endpoint, advertised []endpoint) endpoint {
	public, listed := find(advertised, bound.name)
	if !listed {
		public = bound
	}
	line := fmt.Sprintf("%s=%s://HOST:%d, with a HOST that clients can reach", advertisedKey, public.name, public.port)
	// Kafka starts with a wildcard listener that advertised.listeners leaves
	// out, so that one is treated as an empty host.
	if public.ip().IsUnspecified() && (listed || len(advertised) == 0) {
		l.stop(advertisedKey, "clients cannot connect to "+public.host, "write "+line)
	}
	if public.host == "" || public.ip().IsUnspecified() {
		var err error
		if public.host, err = os.Hostname(); err != nil {
			l.stop(advertisedKey, "this machine's name is unknown: "+err.Error(), "write "+line)
		}
	}
	if !l.isSet(listenersKey) && !public.loopback() {
		l.warnf("%s names %s, but the default listener is loopback only; to accept other machines, write listeners=PLAINTEXT://:%d",
			advertisedKey, public.host, bound.port)
	}
	return public
}

func (l *loader) buildHTTPListener() {
	const key, pprofKey = "http.listener", "http.pprof.enable"
	l.Pprof = l.get(pprofKey).bool()
	if l.HTTPListener = string(l.get(key)); l.HTTPListener == "" {
		if l.Pprof {
			l.warnf("%s has no effect while %s is empty; to serve profiles, write %s", pprofKey, key, example(brokerSettings[key]))
		}
		return
	}
	e, ok := parseEndpoint("HTTP://" + l.HTTPListener)
	if !ok {
		l.stop(key, fmt.Sprintf("%q is not host:port", l.HTTPListener), "write "+example(brokerSettings[key])+", or "+key+"= to turn HTTP off")
	}
	l.HTTPListener = e.address()
}
