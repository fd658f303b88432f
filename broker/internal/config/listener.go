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
		l.checkProtocol(e, protocols[e.name])
		public := l.advertise(e, advertised)
		l.Listeners = append(l.Listeners, Listener{e.name, e.address(), public.host, public.port})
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

func (l *loader) isController(name string) bool {
	names := cmp.Or(l.inputs["controller.listener.names"].text, "CONTROLLER")
	return slices.Contains(split(strings.ToUpper(names)), name)
}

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
	known := oneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	protocols := map[string]string{}
	for _, item := range l.get(protocolsKey).list() {
		name, protocol, _ := strings.Cut(item, ":")
		name = strings.ToUpper(strings.TrimSpace(name))
		protocol, err := known.parse(protocol)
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

func (l *loader) checkProtocol(e endpoint, protocol string) {
	switch protocol {
	case "PLAINTEXT":
	case "":
		pairs := append(l.static[protocolsKey].list(), e.name+":PLAINTEXT")
		l.stop(protocolsKey, "it gives no protocol for the listener "+e.name, "write "+protocolsKey+"="+strings.Join(pairs, ","))
	default:
		l.stop(listenersKey, fmt.Sprintf("%s asks for %s, and this version of Firn has neither TLS nor SASL", e.name, protocol),
			"remove that listener or, to serve anyone in the clear, write listeners=PLAINTEXT://"+e.address())
	}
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
