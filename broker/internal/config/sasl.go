package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/sasl"
)

const (
	mechanismsKey   = "sasl.enabled.mechanisms"
	jaasKey         = "sasl.jaas.config"
	failureDelayKey = "connection.failed.authentication.delay.ms"
	oauthPrefix     = "sasl.oauthbearer."

	// kerberos is Kafka's default mechanism. It is refused only where it would be used.
	kerberos = "GSSAPI"

	// tokenLoginBytes leaves room for a token that lists some hundreds of groups.
	tokenLoginBytes = 16 << 10
)

var (
	mechanisms    = append(sasl.Mechanisms(), kerberos)
	mechanismName = kind{kmsg.ConfigTypeString, oneOf(sasl.Mechanisms()...).expect, oneOf(mechanisms...).normalize}
	mechanismList = kind{kmsg.ConfigTypeList, someOf(sasl.Mechanisms()...).expect, someOf(mechanisms...).normalize}
)

// InitialUser is the SCRAM user with which a cluster begins. Both fields are set, or neither.
type InitialUser struct{ Name, Password string }

func (l *loader) buildInitialUser() {
	const nameKey, passwordKey = "sasl.scram.initial.username", "sasl.scram.initial.password"
	l.requireBoth(nameKey, passwordKey)
	l.InitialUser = InitialUser{string(l.get(nameKey)), l.secret(passwordKey)}
}

func (sc scope) of(mechanism string) scope {
	sc.mechanism = mechanism
	return sc
}

func (sc scope) buildSASL(listener *Listener) {
	listener.SASL, listener.MaxReauth = &sasl.Config{}, map[string]time.Duration{}
	for _, mechanism := range sc.get(mechanismsKey).list() {
		if !slices.Contains(listener.SASL.Mechanisms, mechanism) {
			sc.of(mechanism).enable(listener)
		}
	}
	const sizeKey = "sasl.server.max.receive.size"
	listener.MaxLoginBytes = sc.get(sizeKey).int()
	if !sc.isSet(sizeKey) && slices.Contains(listener.SASL.Mechanisms, sasl.OAuthBearer) {
		listener.MaxLoginBytes = tokenLoginBytes
	}
}

// enable adds the scope's mechanism to a listener.
func (sc scope) enable(listener *Listener) {
	if sc.mechanism == kerberos {
		sc.stop(mechanismsKey, listener.Name+" would offer GSSAPI, and Firn has no Kerberos",
			"write "+sc.key(mechanismsKey)+"="+sasl.ScramSHA512+", or any of "+strings.Join(sasl.Mechanisms(), ", "))
		return
	}
	cfg := listener.SASL
	cfg.Mechanisms = append(cfg.Mechanisms, sc.mechanism)
	listener.MaxReauth[sc.mechanism] = sc.get("connections.max.reauth.ms").duration()
	sc.refusePlugins("sasl.server.callback.handler.class")
	jaas, ok := sc.jaas()
	switch sc.mechanism {
	case sasl.Plain:
		if cfg.Users = jaas.Users(); ok && len(cfg.Users) == 0 {
			sc.stopJAAS("PLAIN has no users on "+listener.Name, `user_NAME="PASSWORD"`)
		}
	case sasl.OAuthBearer:
		cfg.OAuth = sc.oauth(jaas)
	default:
		if len(jaas.Users()) > 0 {
			sc.loader.warnf("the user_ options of %s have no effect, since SCRAM's users are in etcd; create them with firn user", sc.own(jaasKey))
		}
	}
	if listener.TLS == nil && !listener.bound().loopback() && (sc.mechanism == sasl.Plain || sc.mechanism == sasl.OAuthBearer) {
		sc.loader.warnf("with %s, the credentials of %s's clients cross the network in the clear; make it a SASL_SSL listener", sc.mechanism, listener.Name)
	}
}

// jaas returns the mechanism's login module, which is empty if none is set, and
// whether it is without fault. As in Kafka, only the longest prefix counts.
func (sc scope) jaas() (sasl.JAAS, bool) {
	l, key := sc.loader, sc.own(jaasKey)
	if l.consulted[key] = true; !l.isSet(key) {
		return sasl.JAAS{}, true
	}
	jaas, err := sasl.ParseJAAS(l.secret(key))
	if err == nil {
		err = jaas.Serves(sc.mechanism)
	}
	if err != nil {
		l.fault(key, l.mention(key)+": "+strings.TrimPrefix(err.Error(), jaasKey+": "))
	}
	return jaas, err == nil
}

// stopJAAS records that the mechanism's login module lacks some options.
func (sc scope) stopJAAS(problem, options string) {
	module := map[string]string{sasl.Plain: "plain.PlainLoginModule"}[sc.mechanism]
	key := sc.own(jaasKey)
	if !sc.loader.isSet(key) && sc.isSet(jaasKey) {
		problem += ", since " + sc.key(jaasKey) + " counts only under a mechanism's prefix"
	}
	sc.loader.stop(key, problem, fmt.Sprintf("write %s=%s%s required %s;", key, securityPackage, cmp.Or(module, "scram.ScramLoginModule"), options))
}

func (sc scope) oauth(jaas sasl.JAAS) sasl.OAuthConfig {
	const keysKey = oauthPrefix + "jwks.endpoint.url"
	sc.refusePlugins(oauthPrefix + "jwt.validator.class")
	cfg := sasl.OAuthConfig{
		JWKSURL:      sc.text(keysKey),
		TLS:          jaas.TLS(),
		JWKSRefresh:  sc.get(oauthPrefix + "jwks.endpoint.refresh.ms").duration(),
		Issuer:       sc.text(oauthPrefix + "expected.issuer"),
		AnyIssuer:    sc.get(oauthPrefix + "allow.unverified.issuer").bool(),
		Audiences:    sc.get(oauthPrefix + "expected.audience").list(),
		AnyAudience:  sc.get(oauthPrefix + "allow.unverified.audience").bool(),
		ClockSkew:    duration(1000 * sc.get(oauthPrefix+"clock.skew.seconds").int64()),
		SubjectClaim: sc.text(oauthPrefix + "sub.claim.name"),
	}
	if err := cfg.Check(); err != nil {
		sc.reject(err)
		return cfg
	}
	switch u, _ := url.Parse(cfg.JWKSURL); {
	case u.Scheme == "http" && !(endpoint{host: u.Hostname()}).loopback():
		sc.loader.warnf("%s is http, so whoever can alter that traffic can forge tokens; write an https address", sc.loader.mention(sc.key(keysKey)))
	case u.Scheme == "file": // Keys at a server are left to the start.
		server, err := sasl.NewServer(context.Background(), sasl.Config{Mechanisms: []string{sc.mechanism}, OAuth: cfg}, nil, slog.New(slog.DiscardHandler))
		if err != nil {
			sc.reject(err)
			break
		}
		server.Close()
	}
	return cfg
}

// errCredentials refuses a value that must not be quoted.
var errCredentials = errors.New("an address may not hold credentials, since it is logged and described")

// plainURL leaves all but credentials for its user to judge.
var plainURL = kind{kmsg.ConfigTypeString, "a URL", func(v string) (string, error) {
	if strings.Contains(v, "@") && !strings.HasPrefix(strings.ToLower(v), "file:") {
		return "", errCredentials
	}
	return v, nil
}}
