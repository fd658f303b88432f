package compat

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// The listeners of a guarded broker are named for their protocols. PLAINTEXT is the
// test's own way in.
const (
	plaintext = "PLAINTEXT"
	ssl       = "SSL"            // a PEM key store; it requires a client's certificate
	saslSSL   = "SASL_SSL"       // a PKCS#12 key store; every mechanism
	saslPlain = "SASL_PLAINTEXT" // SCRAM-SHA-512 alone

	plain    = "PLAIN"
	scram256 = "SCRAM-SHA-256"
	scram512 = "SCRAM-SHA-512"
	bearer   = "OAUTHBEARER"

	// Billing may write and read this topic, admin may do anything, and reader nothing.
	guardedTopic = "orders"
	firstValue   = "first"
)

// passwordOf has signs that SCRAM and JAAS give a meaning to, and one that SASLprep would change.
func passwordOf(user string) string { return "=" + user + "'s, №1;" }

// guarded is Firn and Apache Kafka, with the same security settings and users.
type guarded struct {
	ca          *harness.Authority
	provider    *harness.Provider
	firn, kafka listeners
}

// listeners holds a broker's addresses by their names.
type listeners map[string]string

func startGuarded(t *testing.T) *guarded {
	harness.OnlyFull(t)
	g := &guarded{ca: harness.NewAuthority(t), provider: harness.StartProvider(t), firn: newListeners(t), kafka: newListeners(t)}
	common := g.settings()

	controller := harness.FreeAddr(t)
	kafka := harness.NewKafka(t, common.With(harness.Settings{
		"listeners": g.kafka.String() + ",CONTROLLER://" + controller, "controller.quorum.voters": "1@" + controller,
		"listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
	}))
	kafka.Launch(harness.Tool(t, "java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", g.allowedURLs())
	// No login should seem abandoned while JVMs take the cores.
	harness.StartBroker(t, common, harness.Settings{"listeners": g.firn.String(), "connection.authentication.timeout.ms": "60000"})

	for _, broker := range []listeners{g.firn, g.kafka} {
		broker.furnish(t)
	}
	return g
}

// allowedURLs is the flag without which Kafka's Java code calls no provider.
func (g *guarded) allowedURLs() string {
	return "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + g.provider.TokenURL + "," + g.provider.Settings()["sasl.oauthbearer.jwks.endpoint.url"]
}

func newListeners(t *testing.T) listeners {
	return listeners{plaintext: harness.FreeAddr(t), ssl: harness.FreeAddr(t), saslSSL: harness.FreeAddr(t), saslPlain: harness.FreeAddr(t)}
}

func (l listeners) String() string {
	var all []string
	for _, name := range []string{plaintext, ssl, saslSSL, saslPlain} {
		all = append(all, name+"://"+l[name])
	}
	return strings.Join(all, ",")
}

func (g *guarded) settings() harness.Settings {
	const full, narrow = "listener.name.sasl_ssl.", "listener.name.sasl_plaintext."
	own := g.ca.Issue("broker")
	return g.ca.Settings(own).With(g.provider.Settings(), harness.Settings{
		"authorizer.class.name":       "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                 "User:ANONYMOUS;User:admin",
		"ssl.client.auth":             "required",
		"ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",

		full + "ssl.keystore.type":              "PKCS12",
		full + "ssl.keystore.location":          own.StoreFile,
		full + "ssl.keystore.password":          harness.StorePassword,
		full + "sasl.enabled.mechanisms":        strings.Join([]string{plain, scram256, scram512, bearer}, ","),
		full + "plain.sasl.jaas.config":         harness.JAAS(plain, `user_billing="billing-plain" user_reader="reader-plain"`),
		full + "scram-sha-256.sasl.jaas.config": harness.JAAS(scram256, ""),
		full + "scram-sha-512.sasl.jaas.config": harness.JAAS(scram512, ""),
		full + "oauthbearer.sasl.jaas.config":   harness.JAAS(bearer, ""),

		full + "oauthbearer.sasl.server.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",

		narrow + "sasl.enabled.mechanisms":        scram512,
		narrow + "scram-sha-512.sasl.jaas.config": harness.JAAS(scram512, ""),
	})
}

// furnish makes the users, the ACLs and then the topic. A broker that has the topic's
// first record has therefore heard of the rest.
func (l listeners) furnish(t *testing.T) {
	e := harness.NewEndpoint(t, l[plaintext], 1)
	harness.Eventually(t, "the broker on "+e.Addr+" is up", func() error {
		brokers, err := e.Admin().ListBrokers(harness.Context(t))
		if err == nil && len(brokers) == 0 {
			err = errors.New("it lists no broker")
		}
		return err
	})
	// Kafka takes one mechanism for a user in a request.
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		var users []kadm.UpsertSCRAM
		for _, user := range []string{"admin", "billing", "reader"} {
			users = append(users, kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: 4096, Password: passwordOf(user)})
		}
		made, err := e.Admin().AlterUserSCRAMs(harness.Context(t), nil, users)
		harness.Check(t, errors.Join(err, made.Error()))
	}
	made, err := e.Admin().CreateACLs(harness.Context(t),
		kadm.NewACLs().Allow("User:billing").Topics(guardedTopic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
	for _, acl := range made {
		err = errors.Join(err, acl.Err)
	}
	harness.Check(t, err)
	e.CreateTopic(guardedTopic, 1)
	harness.Check(t, e.Client().ProduceSync(harness.Context(t), &kgo.Record{Topic: guardedTopic, Value: []byte(firstValue)}).FirstErr())
}
