package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
)

const httpTLSKey = "http.tls.enable"

var securityProtocol = oneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")

// peerProtocol takes an empty value for the default.
var peerProtocol = kind{securityProtocol.typ, securityProtocol.expect, func(v string) (string, error) {
	return securityProtocol.normalize(cmp.Or(v, "PLAINTEXT"))
}}

// HTTP says what guards the HTTP listener.
type HTTP struct {
	// TLS is nil for plain HTTP.
	TLS *certs.Config
	// Password is empty if none is asked for.
	Username, Password string
	// FailureDelay is the pause before a wrong password is answered.
	FailureDelay time.Duration
}

func (l *loader) buildSecurity() {
	faults := len(l.faults)
	for i := range l.Listeners {
		l.secure(&l.Listeners[i])
	}
	l.secureHTTP()
	l.buildInitialUser()
	l.buildAuthorizer()
	if len(l.faults) > faults || l.Replication.Listener == "" {
		return // What follows would judge a broker that is only half there.
	}
	if l.hasPeers() {
		l.buildPeer()
	}
	l.warnOfUnconsulted()
}

// secured reports whether any Kafka listener has TLS or SASL.
func (l *loader) secured() bool {
	return slices.ContainsFunc(l.Listeners, func(listener Listener) bool { return listener.TLS != nil || listener.SASL != nil })
}

func (l *loader) secure(listener *Listener) {
	hasTLS, hasSASL := strings.HasSuffix(listener.Protocol, "SSL"), strings.HasPrefix(listener.Protocol, "SASL")
	sc := scope{loader: l, listener: listener.Name}
	// On any listener, a principal of a plugin's making would have other ACLs.
	if hasTLS || hasSASL || l.isSet(authorizerKey) {
		sc.refusePlugins("principal.builder.class")
	}
	if hasTLS {
		listener.TLS = sc.serverTLS(!hasSASL)
	}
	if hasSASL {
		sc.buildSASL(listener)
	}
	if hasTLS || hasSASL {
		sc.refusePlugins("security.providers")
		listener.LoginTimeout = sc.get("connection.authentication.timeout.ms").duration()
		listener.FailureDelay = sc.get(failureDelayKey).duration()
	}
}

func (l *loader) secureHTTP() {
	const userKey, passwordKey = "http.username", "http.password"
	if l.HTTPListener == "" {
		return
	}
	sc := scope{loader: l, listener: httpName}
	if l.get(httpTLSKey).bool() {
		l.HTTP.TLS = sc.serverTLS(false)
	} else if !l.isSet(httpTLSKey) {
		for _, key := range slices.Sorted(maps.Keys(l.prefixes)) {
			if strings.HasPrefix(key, sc.own("ssl.")) && !l.consulted[key] {
				l.stop(key, "the HTTP listener would still speak in the clear", "write "+httpTLSKey+"=true")
				break
			}
		}
	}

	bound, _ := parseEndpoint(httpName + "://" + l.HTTPListener)
	_, blank := l.inputs[passwordKey] // as from a variable that a script has left empty
	switch user := string(l.get(userKey)); {
	case l.isSet(passwordKey) && (user == "" || strings.Contains(user, ":")):
		l.stop(userKey, "basic authentication needs a name, without a colon", "write "+example(brokerSettings[userKey]))
	case l.isSet(passwordKey):
		l.HTTP.Username, l.HTTP.Password, l.HTTP.FailureDelay = user, l.secret(passwordKey), sc.get(failureDelayKey).duration()
		if l.HTTP.TLS == nil && !bound.loopback() {
			l.warnf("%s crosses the network in the clear; write %s=true", passwordKey, httpTLSKey)
		}
	case l.isSet(userKey):
		l.stop(userKey, "without "+passwordKey+" nobody would be asked for it", "write "+passwordKey+"=... too, or remove it")
	case (blank || l.secured()) && !bound.loopback() && (l.HTTP.TLS == nil || l.HTTP.TLS.ClientAuth != certs.Required):
		l.warnf("the console shows every topic and group to anyone who reaches %s; write %s=...", l.HTTPListener, passwordKey)
	}
}

// refusePlugins stops the start where Kafka would run code that is not its own.
func (sc scope) refusePlugins(names ...string) {
	for _, name := range names {
		if v := sc.text(name); v != "" && !slices.ContainsFunc(brokerSettings[name].builtIn, func(own string) bool { return strings.EqualFold(own, v) }) {
			sc.stop(name, "Firn cannot run "+v+", and might admit whom that would refuse", "to accept Firn's own checks, remove it")
		}
	}
}

var securityKey = regexp.MustCompile(`\b(ssl|sasl)(\.\w+)+`)

// reject records the faults that another package has found. Each line of err names
// a setting, but knows nothing of its prefix or its place.
func (sc scope) reject(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		key := listenersKey
		if name := securityKey.FindString(line); brokerSettings[name] != nil {
			key, line = sc.key(name), strings.TrimPrefix(line, name+": ")
		}
		sc.loader.fault(key, sc.loader.mention(key)+": "+line)
	}
}

func (l *loader) warnOfUnconsulted() {
	var idle []string
	for _, key := range slices.Sorted(maps.Keys(l.static)) {
		if l.setting(key).reach != wholeBroker && !l.consulted[key] {
			idle = append(idle, key)
		}
	}
	if len(idle) > 0 {
		l.warnf("these settings have no effect, since no listener's protocol or mechanisms call for them: %s", strings.Join(idle, ", "))
	}
}
