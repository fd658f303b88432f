package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

// These are settings, a line each, that begin with a line break so that they can be added up.
const (
	inCluster = "\netcd.endpoints=localhost:2379"
	withACLs  = "\nauthorizer.class.name=" + standardAuthorizer
	withKeys  = "\nssl.keystore.location=good.pem\nssl.truststore.location=good.crt"
	onSSL     = "\nlisteners=SSL://localhost:1" + withKeys
	onSASL    = "\nlisteners=IN://localhost:1\nlistener.security.protocol.map=IN:SASL_PLAINTEXT"
	byPlain   = onSASL + "\nsasl.enabled.mechanisms=PLAIN"
	byScram   = onSASL + "\nsasl.enabled.mechanisms=SCRAM-SHA-512"
	byToken   = onSASL + "\nsasl.enabled.mechanisms=OAUTHBEARER\nsasl.oauthbearer.jwks.endpoint.url=https://localhost/keys" +
		"\nsasl.oauthbearer.expected.issuer=i\nsasl.oauthbearer.expected.audience=a"

	plainModule = securityPackage + "plain.PlainLoginModule required "
	plainJAAS   = "\nlistener.name.in.plain.sasl.jaas.config=" + plainModule
	scramJAAS   = "\nlistener.name.in.scram-sha-512.sasl.jaas.config=" + securityPackage + "scram.ScramLoginModule required "
	peerBy      = inCluster + "\nsasl.mechanism.inter.broker.protocol="
)

func lines(settings string) []string {
	return strings.Split("remote.storage.url=s3://bucket\n"+strings.TrimSpace(settings), "\n")
}

func TestSecuritySettingsReachTheirFields(t *testing.T) {
	inSecretsDir(t)
	b := load(t, lines(inCluster+`
listeners=IN://localhost:1,SSL://localhost:2,PLAINTEXT://localhost:3
listener.security.protocol.map=in:sasl_ssl,SSL:SSL,PLAINTEXT:PLAINTEXT
inter.broker.listener.name=IN
ssl.keystore.location=good.p12
ssl.keystore.password=hunter2
ssl.truststore.location=good.crt
ssl.enabled.protocols=TLSv1.2
ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
ssl.endpoint.identification.algorithm=
ssl.principal.mapping.rules=RULE:CN=(.*)/$1/
listener.name.ssl.ssl.client.auth=Required
sasl.enabled.mechanisms=plain, OAUTHBEARER,PLAIN
sasl.mechanism.inter.broker.protocol=plain`+plainJAAS+`username=broker password="b" user_broker="b" user_reader="r";
sasl.oauthbearer.jwks.endpoint.url=https://localhost/keys
sasl.oauthbearer.jwks.endpoint.refresh.ms=1
sasl.oauthbearer.expected.issuer=i
sasl.oauthbearer.expected.audience=a,b
sasl.oauthbearer.clock.skew.seconds=2
sasl.oauthbearer.sub.claim.name=role
connections.max.reauth.ms=3
listener.name.in.oauthbearer.connections.max.reauth.ms=4
connection.authentication.timeout.ms=5
connection.failed.authentication.delay.ms=6
sasl.server.max.receive.size=7000
sasl.scram.initial.username=admin
sasl.scram.initial.password=first
authorizer.class.name=`+oldAuthorizer+`
super.users=User:broker; user:CN=admin,O=ops;
allow.everyone.if.no.acl.found=true
http.tls.enable=true
http.username=viewer
http.password=look`)...)

	const ms = time.Millisecond
	tls := func(change func(*certs.Config)) *certs.Config {
		c := &certs.Config{
			KeyStore: certs.Store{Location: "good.p12", Password: "hunter2"}, TrustStore: certs.Store{Location: "good.crt"},
			Protocols: []string{"TLSv1.2"}, CipherSuites: []string{"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"},
		}
		change(c)
		return c
	}
	anyone := tls(func(c *certs.Config) { c.ClientAuth = certs.None })
	equal(t, b.Listeners, []Listener{
		{
			Name: "IN", Bind: "localhost:1", AdvertisedHost: "localhost", AdvertisedPort: 1, Protocol: "SASL_SSL", TLS: anyone,
			SASL: &sasl.Config{
				Mechanisms: []string{"PLAIN", "OAUTHBEARER"}, Users: map[string]string{"broker": "b", "reader": "r"},
				OAuth: sasl.OAuthConfig{
					JWKSURL: "https://localhost/keys", JWKSRefresh: ms, Issuer: "i", Audiences: []string{"a", "b"}, ClockSkew: 2 * time.Second, SubjectClaim: "role",
				},
			},
			LoginTimeout: 5 * ms, FailureDelay: 6 * ms, MaxLoginBytes: 7000, MaxReauth: map[string]time.Duration{"PLAIN": 3 * ms, "OAUTHBEARER": 4 * ms},
		},
		{
			Name: "SSL", Bind: "localhost:2", AdvertisedHost: "localhost", AdvertisedPort: 2, Protocol: "SSL", LoginTimeout: 5 * ms, FailureDelay: 6 * ms,
			TLS: tls(func(c *certs.Config) { c.ClientAuth, c.MappingRules = certs.Required, "RULE:CN=(.*)/$1/" }),
		},
		plaintext("PLAINTEXT", "localhost:3", "localhost", 3),
	})
	equal(t, b.Peer, Peer{tls(func(c *certs.Config) { c.AnyHost = true }), &sasl.Login{Mechanism: "PLAIN", User: "broker", Password: "b"}})
	equal(t, b.HTTP, HTTP{anyone, "viewer", "look", 6 * ms})
	equal(t, b.InitialUser, InitialUser{"admin", "first"})
	equal(t, b.Authorizer, Authorizer{true, []string{"User:broker", "User:CN=admin,O=ops"}, true})
	equal(t, b.Warnings, nil)
}

func TestABrokersTokenComesFromTheSettingsOrElseItsLoginModule(t *testing.T) {
	b := load(t, lines(byToken+peerBy+`OAUTHBEARER
listener.name.in.oauthbearer.sasl.jaas.config=`+securityPackage+`oauthbearer.OAuthBearerLoginModule required clientId=old clientSecret=old scope=kafka;
sasl.oauthbearer.token.endpoint.url=https://localhost/token
sasl.oauthbearer.client.credentials.client.id=broker
listener.name.in.sasl.oauthbearer.client.credentials.client.secret=new`)...)
	token := b.Peer.SASL.Token
	equal(t, []string{token.URL, token.ClientID, token.ClientSecret, token.Scope}, []string{"https://localhost/token", "broker", "new", "kafka"})
}

func TestOnlyTokensRaiseTheDefaultSizeOfALogin(t *testing.T) {
	for settings, want := range map[string]int{byScram: 2 << 10, byToken: 16 << 10, byToken + "\nlistener.name.in.sasl.server.max.receive.size=2048": 2 << 10} {
		equal(t, load(t, lines(settings)...).Listeners[0].MaxLoginBytes, want)
	}
}

func TestTheProtocolChoosesTheListenerOfBrokers(t *testing.T) {
	inSecretsDir(t)
	const two = inCluster + withKeys + "\nsecurity.inter.broker.protocol=ssl"
	equal(t, load(t, lines(two+"\nlisteners=PLAINTEXT://localhost:1,SSL://localhost:2")...).Replication.Listener, "SSL")
	equal(t, load(t, lines(two+"\nlisteners=A://localhost:1,B://localhost:2\nlistener.security.protocol.map=A:PLAINTEXT,B:SSL")...).Replication.Listener, "B")
}

func TestALoneBrokerNeedsNoLoginOfItsOwn(t *testing.T) {
	b := load(t, lines(byScram)...)
	equal(t, b.Peer, Peer{})
	equal(t, b.Warnings, nil)
}

// Each case is the settings, the key of their one fault, a part of its message, and what mends it.
func TestSecurityThatCannotWorkStopsTheStart(t *testing.T) {
	inSecretsDir(t)
	for _, c := range [][4]string{
		{"listeners=SSL://h:1", "ssl.keystore.location", "needs a private key", withKeys},
		{onSSL + "\nssl.keystore.location=absent", "ssl.keystore.location", "absent", withKeys},
		{onSSL + "\nssl.keystore.location=java.jks", "ssl.keystore.location", "keytool -importkeystore", withKeys},
		{onSSL + "\nssl.keystore.location=good.p12\nssl.keystore.password=hunter3", "ssl.keystore.location", "ssl.keystore.password does not open", "ssl.keystore.password=hunter2"},
		{onSSL + "\nlistener.name.ssl.ssl.truststore.location=good.key", "listener.name.ssl.ssl.truststore.location", "no certificate", "listener.name.ssl.ssl.truststore.location="},
		{onSSL + "\nssl.keystore.type=BCFKS", "ssl.keystore.type", "JKS, PKCS12 or PEM", "ssl.keystore.type=pem"},
		{onSSL + "\nssl.keystore.location=-----BEGIN PRIVATE KEY----- hunter2", "ssl.keystore.location", "ssl.keystore.key", withKeys},
		{onSSL + "\nlistener.name.ssl.ssl.client.auth=yes", "listener.name.ssl.ssl.client.auth", "requested or required", "listener.name.ssl.ssl.client.auth=required"},
		{onSSL + "\nssl.client.auth=required\nssl.truststore.location=", "ssl.client.auth", "ssl.truststore.location", withKeys},
		{onSSL + "\nssl.enabled.protocols=TLSv1", "ssl.enabled.protocols", "obsolete", "ssl.enabled.protocols=TLSv1,TLSv1.2"},
		{onSSL + "\nssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA", "ssl.cipher.suites", "unsound", "ssl.cipher.suites="},
		{onSSL + "\nssl.principal.mapping.rules=RULE:(", "ssl.principal.mapping.rules", "RULE:pattern", "ssl.principal.mapping.rules=DEFAULT"},
		{onSSL + "\nssl.engine.factory.class=x.Revoking", "ssl.engine.factory.class", "cannot run", "ssl.engine.factory.class="},
		{onSSL + "\nssl.trustmanager.algorithm=Pinning", "ssl.trustmanager.algorithm", "cannot run", "ssl.trustmanager.algorithm=pkix"},
		{withACLs + "\nprincipal.builder.class=x.ByAddress", "principal.builder.class", "cannot run", "principal.builder.class=" + securityPackage + "authenticator.DefaultKafkaPrincipalBuilder"},

		{onSSL + "\nlistener.name.tls.ssl.client.auth=required", "listener.name.tls.ssl.client.auth", "http, ssl", "listener.name.tls.ssl.client.auth="},
		{onSSL + "\nlistener.name.ssl.ssl.client.aut=required", "listener.name.ssl.ssl.client.aut", "listener.name.ssl.ssl.client.auth", "listener.name.ssl.ssl.client.auth=required"},
		{onSSL + "\nlistener.name.ssl.authorizer.class.name=x", "listener.name.ssl.authorizer.class.name", "without a prefix", "listener.name.ssl.authorizer.class.name="},
		{"authoriser.class.name=" + standardAuthorizer, "authoriser.class.name", "authorizer.class.name", withACLs},
		{withKeys + "\nhttp.tls.enable=true\nlistener.name.https.ssl.client.auth=required", "listener.name.https.ssl.client.auth", "among http", "listener.name.https.ssl.client.auth="},
		{"http_password=hunter2", "http_password", "http.password", "http.password=hunter2"},

		{onSASL, "sasl.enabled.mechanisms", "no Kerberos", byScram},
		{byScram + "\nlistener.name.in.sasl.enabled.mechanisms=SCRAM-SHA-256,gssapi", "listener.name.in.sasl.enabled.mechanisms", "no Kerberos", "listener.name.in.sasl.enabled.mechanisms=SCRAM-SHA-256"},
		{onSASL + "\nsasl.enabled.mechanisms=SCRAM", "sasl.enabled.mechanisms", "sasl.enabled.mechanisms=SCRAM-SHA-512", byScram},
		{byPlain, "listener.name.in.plain.sasl.jaas.config", "PlainLoginModule required user_NAME", plainJAAS + "user_a=hunter2;"},
		{byPlain + "\nsasl.jaas.config=" + plainModule + "user_a=hunter2;", "listener.name.in.plain.sasl.jaas.config", "only under a mechanism's prefix", plainJAAS + "user_a=hunter2;"},
		{byPlain + plainJAAS + `user_a="hunter2;`, "listener.name.in.plain.sasl.jaas.config", "quote", plainJAAS + "user_a=hunter2;"},
		{byScram + "\nlistener.name.in.scram-sha-512.sasl.jaas.config=x.Ldap required;", "listener.name.in.scram-sha-512.sasl.jaas.config", "ScramLoginModule", scramJAAS + ";"},
		{byScram + "\nlistener.name.in.scram-sha-512.sasl.server.callback.handler.class=x.Ldap", "listener.name.in.scram-sha-512.sasl.server.callback.handler.class", "cannot run", "sasl.enabled.mechanisms=SCRAM-SHA-256"},
		{byToken + "\nsasl.oauthbearer.jwks.endpoint.url=", "sasl.oauthbearer.jwks.endpoint.url", "signatures", byToken},
		{byToken + "\nsasl.oauthbearer.jwks.endpoint.url=file:///absent", "sasl.oauthbearer.jwks.endpoint.url", "absent", byToken},
		{byToken + "\nsasl.oauthbearer.jwks.endpoint.url=https://id:hunter2@localhost", "sasl.oauthbearer.jwks.endpoint.url", "credentials", byToken},
		{byToken + "\nsasl.oauthbearer.expected.audience=", "sasl.oauthbearer.expected.audience", "unverified.audience=true", "sasl.oauthbearer.allow.unverified.audience=true"},
		{"sasl.scram.initial.password=hunter2", "sasl.scram.initial.password", "sasl.scram.initial.username", "sasl.scram.initial.username=admin"},
		{withACLs + "\nsuper.users=User:a,User:b", "super.users", "semicolons", "super.users=User:a;User:b"},
		{withACLs + "\nsuper.users=admin", "super.users", "User:NAME", "super.users=User:admin"},

		{"listener.name.http.ssl.keystore.location=good.pem", "listener.name.http.ssl.keystore.location", "in the clear", "http.tls.enable=true"},
		{"http.tls.enable=true", "ssl.keystore.location", "needs a private key", withKeys},
		{"http.username=viewer", "http.username", "http.password", "http.password=hunter2"},
		{"http.username=a:b\nhttp.password=hunter2", "http.username", "colon", "http.username=a"},
		{"remote.storage.tls.ca.file=good.key", "remote.storage.tls.ca.file", "good.key", "remote.storage.tls.ca.file=good.crt"},

		{inCluster + onSSL + "\nssl.truststore.location=other.crt", "ssl.keystore.location", "unknown authority", withKeys},
		{inCluster + onSSL + "\nssl.keystore.location=expired.pem\nssl.truststore.location=expired.crt", "ssl.keystore.location", "expired", withKeys},
		{inCluster + onSSL + "\nadvertised.listeners=SSL://127.0.0.1:1", "ssl.keystore.location", "alternative names", "ssl.endpoint.identification.algorithm="},
		{inCluster + onSSL + "\nssl.keystore.location=server.pem\nssl.truststore.location=server.crt\nssl.client.auth=requested", "ssl.keystore.location", "clientAuth", "ssl.client.auth=none"},
		{inCluster + onSSL + "\nssl.client.auth=required\nssl.principal.mapping.rules=RULE:O=(.*)/$1/", "ssl.keystore.location", "no rule", "ssl.principal.mapping.rules=DEFAULT"},
		{inCluster + onSSL + "\nsecurity.inter.broker.protocol=SASL_SSL", "security.inter.broker.protocol", "whose protocol is SSL", "security.inter.broker.protocol=SSL"},
		{inCluster + byScram + scramJAAS + "username=a password=hunter2;", "sasl.mechanism.inter.broker.protocol", "protocol=SCRAM-SHA-512", peerBy + "SCRAM-SHA-512"},
		{byScram + peerBy + "SCRAM-SHA-512", "listener.name.in.scram-sha-512.sasl.jaas.config", "ScramLoginModule required username=", scramJAAS + "username=a password=hunter2;"},
		{byPlain + peerBy + "PLAIN" + plainJAAS + "username=a password=hunter2 user_a=hunter3;", "listener.name.in.plain.sasl.jaas.config", "refuse each other", plainJAAS + "username=a password=p user_a=p;"},
		{byToken + peerBy + "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url", "token endpoint", "sasl.oauthbearer.token.endpoint.url=file:///token"},
	} {
		t.Run(c[1]+": "+c[2], func(t *testing.T) {
			b, faults := Review("", nil, lines(c[0]))
			if len(faults) != 1 || faults[0].Key != c[1] || !strings.HasPrefix(faults[0].Message, c[1]) || !strings.Contains(faults[0].Message, c[2]) {
				t.Fatalf("got %q", faults)
			}
			if shown := fmt.Sprint(faults, b.Warnings); strings.Contains(shown, "hunter") {
				t.Errorf("a secret shows in %s", shown)
			}
			load(t, slices.Concat(lines(c[0]), lines(c[3]))...)
		})
	}
}

// Each case is the settings, a part of their warning, and what ends it.
func TestSecurityThatSurprisesGetsAWarning(t *testing.T) {
	inSecretsDir(t)
	const bySASLSSL = byScram + withKeys + "\nlistener.security.protocol.map=IN:SASL_SSL"
	for _, c := range [][3]string{
		{bySASLSSL + "\nssl.client.auth=required", "does not apply to IN", "listener.name.in.ssl.client.auth=required"},
		{onSSL + "\nssl.keystore.location=expired.pem", "SSL expired on", withKeys},
		{onSSL + "\nssl.cipher.suites=TLS_AES_256_GCM_SHA384", "on or off together", "ssl.cipher.suites="},
		{withKeys, "call for them: ssl.keystore.location, ssl.truststore.location", onSSL},
		{byScram + plainJAAS + "user_a=b;", "call for them: listener.name.in.plain.sasl.jaas.config", byPlain},
		{"listener.name.ssl.ssl.client.auth=required", "no such listener", onSSL},
		{byScram + scramJAAS + "user_a=b;", "firn user", scramJAAS + ";"},
		{byPlain + plainJAAS + "user_a=b;\nlisteners=IN://:1", "in the clear", withKeys + "\nlistener.security.protocol.map=IN:SASL_SSL"},
		{byToken + "\nsasl.oauthbearer.jwks.endpoint.url=http://provider/keys", "forge tokens", byToken},
		{"super.users=User:admin", "every client may do everything", withACLs},
		{withACLs, "nobody could create the first", "super.users=User:admin"},
		{withACLs + "\nsuper.users=User:CN=admin, O=ops", "matches no certificate", "super.users=User:CN=admin,O=ops"},
		{withACLs + onSSL + "\nsuper.users=User:ANONYMOUS", "anyone who reaches SSL", "ssl.client.auth=required"},
		{withACLs + inCluster + onSSL, "as User:ANONYMOUS", "ssl.client.auth=required"},
		{withACLs + inCluster + onSSL + "\nssl.client.auth=required", "is User:CN=broker to the others", "super.users=User:CN=broker"},
		{withACLs + byScram + peerBy + "SCRAM-SHA-512" + scramJAAS + "username=a password=b;", "is User:a to the others", "super.users=User:a"},
		{byScram + peerBy + "SCRAM-SHA-512" + scramJAAS + "username=a password=b;\nsasl.scram.initial.username=a\nsasl.scram.initial.password=c", "another password", "sasl.scram.initial.password=b"},
		{onSSL + "\nhttp.listener=:9680", "the console shows", "http.password=p"},
		{"http.listener=:9680\nhttp.password=", "the console shows", "http.password=p"},
		{"http.listener=:9680\nhttp.password=p", "http.password crosses", withKeys + "\nhttp.tls.enable=true"},
	} {
		t.Run(c[1], func(t *testing.T) {
			warned(t, load(t, lines(c[0])...), c[1])
			notWarned(t, load(t, slices.Concat(lines(c[0]), lines(c[2]))...), c[1])
		})
	}
}

func TestOnlyItsOwnPrefixMakesAListenerWithLoginsAskForCertificates(t *testing.T) {
	inSecretsDir(t)
	const settings = byScram + withKeys + "\nlistener.security.protocol.map=IN:SASL_SSL\nhttp.tls.enable=true\nssl.client.auth=required"
	asked := func(b *Broker) []certs.ClientAuth {
		return []certs.ClientAuth{b.Listeners[0].TLS.ClientAuth, b.HTTP.TLS.ClientAuth}
	}
	equal(t, asked(load(t, lines(settings)...)), []certs.ClientAuth{certs.None, certs.None})
	equal(t, asked(load(t, lines(settings+"\nlistener.name.in.ssl.client.auth=requested\nlistener.name.http.ssl.client.auth=required")...)),
		[]certs.ClientAuth{certs.Requested, certs.Required})
}
