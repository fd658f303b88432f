package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

// Client is what the command line takes from a file of Kafka's client properties.
type Client struct {
	Servers []string // bootstrap.servers
	ID      string   // client.id

	TLS  *certs.Config // nil in plain text
	SASL *sasl.Login   // nil without a login

	Warnings []string
}

const (
	protocolKey  = "security.protocol"
	mechanismKey = "sasl.mechanism"
)

// clientPlugins holds, for each key that names Java code, the classes whose work
// Firn's own code does.
var clientPlugins = map[string][]string{
	"sasl.login.class":                   nil,
	"sasl.client.callback.handler.class": nil,
	"sasl.login.callback.handler.class": {
		securityPackage + "oauthbearer.OAuthBearerLoginCallbackHandler",
		securityPackage + "oauthbearer.secured.OAuthBearerLoginCallbackHandler",
	},
	oauthPrefix + "jwt.retriever.class": {
		securityPackage + "oauthbearer.DefaultJwtRetriever",
		securityPackage + "oauthbearer.ClientCredentialsJwtRetriever",
		securityPackage + "oauthbearer.FileJwtRetriever",
	},
}

// LoadClient reads such a file. The environment only fills in its placeholders.
// The keys that a broker has too are read as a broker reads them.
func LoadClient(file string, environ []string) (Client, error) {
	pairs, err := ReadProperties(file)
	if err != nil {
		return Client{}, err
	}
	l := newLoader()
	for key, text := range pairs.Map() {
		l.inputs[key] = input{text: strings.TrimSpace(text), layer: fromFile, origin: file}
	}
	l.fillIn(environ)
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		if s := brokerSettings[key]; s != nil && s.reach != wholeBroker {
			l.parseSetting(s, l.inputs[key])
		}
	}

	c := Client{Servers: split(l.clientValue("bootstrap.servers", text)), ID: l.clientValue("client.id", text)}
	sc, protocol := scope{loader: l}, l.clientValue(protocolKey, securityProtocol)
	if strings.HasSuffix(protocol, "SSL") {
		sc.refusePlugins("ssl.engine.factory.class", "ssl.provider", "ssl.trustmanager.algorithm")
		c.TLS = sc.tls()
		c.TLS.AnyHost = sc.text(hostCheckKey) == ""
	}
	if strings.HasPrefix(protocol, "SASL") {
		c.SASL = sc.clientLogin()
	}

	var faults []error
	for _, fault := range l.faults {
		faults = append(faults, errors.New(fault.Message))
	}
	c.Warnings = l.unusedByClient(file, cmp.Or(protocol, "PLAINTEXT"))
	return c, errors.Join(faults...)
}

// clientValue reads a key that no broker has. It returns "" for one that is unset or at fault.
func (l *loader) clientValue(key string, k kind) string {
	l.consulted[key] = true
	in := l.inputs[key]
	v, err := k.parse(in.text)
	switch {
	case in.unfilled != nil:
		l.fault(key, fmt.Sprintf("%s: %v", l.mention(key), in.unfilled))
	case in.text == "":
	case err != nil:
		// A line that ends in a stray backslash takes in the next, which may hold a secret.
		l.stop(key, "its value cannot be used", "write "+k.expect+", with no quotes or comment")
	default:
		return v
	}
	return ""
}

// clientLogin returns nil after a fault.
func (sc scope) clientLogin() *sasl.Login {
	l, faults := sc.loader, len(sc.loader.faults)
	mechanism := cmp.Or(l.clientValue(mechanismKey, mechanismName), kerberos)
	if mechanism == kerberos && len(l.faults) == faults {
		l.stop(mechanismKey, "it is GSSAPI unless set to another, and Firn has no Kerberos", "write "+mechanismKey+"= and "+mechanismName.expect)
	}
	for _, key := range slices.Sorted(maps.Keys(clientPlugins)) {
		if class := l.clientValue(key, text); class != "" && !slices.Contains(clientPlugins[key], class) {
			l.stop(key, "Firn cannot run that Java code", "remove it, and log in with a password, client credentials or a token in a file")
		}
	}
	if len(l.faults) > faults {
		return nil
	}

	var jaas sasl.JAAS
	if written := sc.secret(jaasKey); written != "" {
		var err error
		// In a client, the modules of PLAIN and SCRAM do the same.
		if jaas, err = sasl.ParseJAAS(written); err == nil && (mechanism == sasl.OAuthBearer || jaas.Serves(sasl.Plain) != nil && jaas.Serves(sasl.ScramSHA512) != nil) {
			err = jaas.Serves(mechanism)
		}
		if err != nil {
			l.fault(jaasKey, l.mention(jaasKey)+": "+err.Error())
			return nil
		}
	}
	login := jaas.Login(mechanism)
	if mechanism == sasl.OAuthBearer {
		sc.fillToken(&login.Token)
		login.Token.URLEncode = l.clientValue(oauthPrefix+"header.urlencode", boolean) == "true"
	}
	if err := login.Check(); err != nil && len(l.faults) == 0 {
		sc.reject(err)
	}
	return &login
}

// keyOfKafka tells a setting from a piece of a secret that has slipped onto a line
// of its own.
var keyOfKafka = regexp.MustCompile(`^(acks|retries|[a-z]+(\.[a-z]+)+)$`)

func (l *loader) unusedByClient(file, protocol string) (warnings []string) {
	var unused []string
	var stray bool
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		switch {
		case l.consulted[key] || key == providersKey || l.isProviderKey(key):
		case keyOfKafka.MatchString(key) && l.inputs[key].text != "":
			unused = append(unused, key)
		default:
			stray = stray || brokerSettings[key] == nil
		}
	}
	if len(unused) > 0 {
		warnings = append(warnings, fmt.Sprintf("with %s=%s, firn makes no use of these in %s: %s", protocolKey, protocol, file, strings.Join(unused, ", ")))
	}
	if stray {
		warnings = append(warnings, file+` has a line that sets nothing; a value belongs on the line of its key, or on lines that follow a \`)
	}
	return warnings
}
