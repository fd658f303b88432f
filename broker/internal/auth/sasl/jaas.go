package sasl

import (
	"fmt"
	"strings"

	"github.com/firn/firn/broker/internal/auth/certs"
)

// modules are the login modules of Kafka, by the mechanisms that they serve.
var modules = map[string]string{
	Plain:       "org.apache.kafka.common.security.plain.PlainLoginModule",
	ScramSHA256: "org.apache.kafka.common.security.scram.ScramLoginModule",
	ScramSHA512: "org.apache.kafka.common.security.scram.ScramLoginModule",
	OAuthBearer: "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
}

// JAAS is a value of sasl.jaas.config: one login module and its options.
type JAAS struct {
	Module  string
	Options map[string]string
}

// Serves fails unless the module is Kafka's own for the mechanism. Another is
// Java code that Firn cannot run, and might have checked more.
func (j JAAS) Serves(mechanism string) error {
	want, ok := modules[mechanism]
	switch {
	case !ok:
		return unknownMechanism(mechanism)
	case j.Module != want:
		return fmt.Errorf("%s needs the login module %s, and this names another", mechanism, want)
	}
	return nil
}

// Users returns PLAIN's passwords, from the options user_NAME="password".
func (j JAAS) Users() map[string]string { return j.withPrefix("user_") }

// Login returns who the options say that a client is. For OAUTHBEARER, the
// token's URL is a setting of its own, which the caller adds.
func (j JAAS) Login(mechanism string) Login {
	if mechanism != OAuthBearer {
		return Login{Mechanism: mechanism, User: j.Options["username"], Password: j.Options["password"]}
	}
	return Login{Mechanism: mechanism, Token: TokenConfig{
		ClientID:     j.Options["clientId"],
		ClientSecret: j.Options["clientSecret"],
		Scope:        j.Options["scope"],
		TLS:          j.TLS(),
		Extensions:   j.withPrefix("extension_"),
	}}
}

// TLS returns how to reach an identity provider by https. Kafka takes that from
// options that are named as its ssl.* settings, and not from those settings.
func (j JAAS) TLS() certs.Config {
	ssl := j.withPrefix("ssl.")
	hostCheck, named := ssl["endpoint.identification.algorithm"]
	return certs.Config{
		KeyStore:          certs.Store{Location: ssl["keystore.location"], Password: ssl["keystore.password"]},
		Key:               ssl["keystore.key"],
		CertificateChain:  ssl["keystore.certificate.chain"],
		KeyPassword:       ssl["key.password"],
		TrustStore:        certs.Store{Location: ssl["truststore.location"], Password: ssl["truststore.password"]},
		TrustCertificates: ssl["truststore.certificates"],
		AnyHost:           named && hostCheck == "",
	}
}

func (j JAAS) withPrefix(prefix string) map[string]string {
	found := map[string]string{}
	for key, value := range j.Options {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			found[name] = value
		}
	}
	return found
}
