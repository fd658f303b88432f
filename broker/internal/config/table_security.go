package config

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/sasl"
)

const securityPackage = "org.apache.kafka.common.security."

var storeType = oneOf("JKS", "PKCS12", "PEM")

var tlsSettings = section{"TLS", []setting{
	{broker: "ssl.keystore.location", kind: text, reach: perListener,
		doc: "A PKCS#12 or PEM file with the broker's private key and its certificates. When it changes, new connections get what it then holds."},
	{broker: "ssl.keystore.type", kind: storeType, def: "JKS", reach: perListener,
		doc: "As in Java, a PKCS#12 file opens under `JKS` too; Firn goes by the file's content. A true JKS file stops the start, with the command that converts it."},
	{broker: "ssl.keystore.password", kind: password, secret: true, reach: perListener,
		doc: "The password of a PKCS#12 key store."},
	{broker: "ssl.keystore.key", kind: password, secret: true, reach: perListener,
		doc: "The private key as PEM text, in place of a file."},
	{broker: "ssl.keystore.certificate.chain", kind: password, secret: true, reach: perListener,
		doc: "That key's certificates as PEM text."},
	{broker: "ssl.key.password", kind: password, secret: true, reach: perListener,
		doc: "The password of an encrypted PEM key."},
	{broker: "ssl.truststore.location", kind: text, reach: perListener, protects: true,
		doc: "A PKCS#12 or PEM file of the authorities that may vouch for clients and other brokers. It too is read again when it changes. Without one, brokers check each other against the system's authorities."},
	{broker: "ssl.truststore.type", kind: storeType, def: "JKS", reach: perListener,
		doc: "As `ssl.keystore.type`."},
	{broker: "ssl.truststore.password", kind: password, secret: true, reach: perListener,
		doc: "The password of a PKCS#12 trust store."},
	{broker: "ssl.truststore.certificates", kind: password, secret: true, reach: perListener, protects: true,
		doc: "The authorities as PEM text, in place of a file."},
	{broker: "ssl.client.auth", kind: oneOf("none", "requested", "required"), def: "none", reach: perListener, protects: true,
		doc: "Whether clients show a certificate. On an `SSL` listener it names their principal. As in Kafka, a `SASL_SSL` listener takes this only under its own prefix; so does the HTTP listener."},
	{broker: "ssl.principal.mapping.rules", kind: text, def: "DEFAULT", reach: perListener, protects: true,
		doc: "How a certificate's subject becomes a user's name, such as `RULE:^CN=([^,]*).*$/$1/L,DEFAULT`. The first rule that matches applies."},
	{broker: "ssl.enabled.protocols", kind: list, def: "TLSv1.2,TLSv1.3", reach: perListener, protects: true,
		doc: "The versions of TLS. Those before 1.2 are never on."},
	{broker: "ssl.cipher.suites", kind: list, reach: perListener, protects: true,
		doc: "The cipher suites, by their standard names. The default is Go's. Naming any suite of TLS 1.3 turns on all three."},
	{broker: "ssl.endpoint.identification.algorithm", kind: hostCheck, def: "https", reach: perListener,
		doc: "Whether a broker checks that another's certificate names its advertised host. Empty takes any trusted certificate."},
}}

var saslSettings = section{"SASL", []setting{
	{broker: "sasl.enabled.mechanisms", kind: mechanismList, def: kerberos, sample: sasl.ScramSHA512, reach: perListener, protects: true,
		doc: "Any of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` and `OAUTHBEARER`. Firn has no Kerberos, so a SASL listener needs this set."},
	{broker: "sasl.jaas.config", kind: password, secret: true, reach: perMechanism,
		doc: "One of Kafka's login modules with its options; as in Kafka, it counts only under a mechanism's prefix. `user_NAME` gives a user of `PLAIN`; `username` and `password` are this broker's login to the others. A mechanism that needs neither may go without."},
	{broker: "sasl.mechanism.inter.broker.protocol", kind: mechanismName, def: kerberos, sample: sasl.ScramSHA512,
		doc: "The mechanism by which this broker logs in to the others, if their listener has SASL. A broker on embedded etcd needs none."},
	{broker: "sasl.scram.initial.username", kind: text,
		doc: "A user for both SCRAM mechanisms, created once, in a cluster that has never had one."},
	{broker: "sasl.scram.initial.password", kind: password, secret: true, protects: true,
		doc: "That user's first password. Changing it here later changes nothing."},
	{broker: "connections.max.reauth.ms", kind: longFrom(0), def: "0", reach: perMechanism, protects: true,
		doc: "How long a login lasts. A client that has not logged in again by then is closed at its next request. 0 sets no limit."},
	{broker: "connection.authentication.timeout.ms", kind: intFrom(1), def: "5000", reach: perListener,
		doc: "How long a new connection may take to finish TLS and to log in."},
	{broker: "connection.failed.authentication.delay.ms", kind: intFrom(0), def: "100", reach: perListener,
		doc: "The pause before a failed login is answered, on the HTTP listener too."},
	{broker: "sasl.server.max.receive.size", kind: between(1<<10, 16<<20), def: "2048", reach: perListener,
		doc: "The largest request before login. Left unset, it is 16384 on a listener with `OAUTHBEARER`. Raise it for very large tokens; Kafka's default is 524288."},
}}

var oauthSettings = section{"OAUTHBEARER", []setting{
	{broker: "sasl.oauthbearer.jwks.endpoint.url", kind: plainURL, reach: perMechanism,
		doc: "Where the keys that sign tokens are: `https://`, `http://` or `file://`. The mechanism needs it, since Firn takes no unsigned token. A private authority goes in the option `ssl.truststore.location` of `sasl.jaas.config`."},
	{broker: "sasl.oauthbearer.jwks.endpoint.refresh.ms", kind: longFrom(1), def: "3600000", reach: perMechanism,
		doc: "How often those keys are read again."},
	{broker: "sasl.oauthbearer.expected.issuer", kind: text, reach: perMechanism, protects: true,
		doc: "The `iss` that a token must have."},
	{broker: "sasl.oauthbearer.allow.unverified.issuer", kind: boolean, def: "false", reach: perMechanism,
		doc: "Whether that may be left unset, to take any issuer."},
	{broker: "sasl.oauthbearer.expected.audience", kind: list, reach: perMechanism, protects: true,
		doc: "A token's `aud` must have one of these."},
	{broker: "sasl.oauthbearer.allow.unverified.audience", kind: boolean, def: "false", reach: perMechanism,
		doc: "Whether that may be left unset, to take tokens meant for any service."},
	{broker: "sasl.oauthbearer.clock.skew.seconds", kind: intFrom(0), def: "30", reach: perMechanism,
		doc: "How far the provider's clock may be from the broker's."},
	{broker: "sasl.oauthbearer.sub.claim.name", kind: text, def: "sub", reach: perMechanism, protects: true,
		doc: "The claim that holds the user's name."},
	{broker: "sasl.oauthbearer.token.endpoint.url", kind: plainURL, reach: perMechanism,
		doc: "Where this broker gets its own token, if brokers log in to each other by this mechanism: the provider's token endpoint, or a `file://` that holds one."},
	{broker: "sasl.oauthbearer.client.credentials.client.id", kind: text, reach: perMechanism,
		doc: "The broker's id at that endpoint, in place of `clientId` in `sasl.jaas.config`."},
	{broker: "sasl.oauthbearer.client.credentials.client.secret", kind: password, secret: true, reach: perMechanism,
		doc: "Its secret, in place of `clientSecret`."},
	{broker: "sasl.oauthbearer.scope", kind: text, reach: perMechanism,
		doc: "The scope that it asks for, in place of `scope`."},
}}

var accessSettings = section{"ACLs, quotas and secrets", []setting{
	{broker: "authorizer.class.name", kind: authorizerClass, blank: true, sample: standardAuthorizer, protects: true,
		doc: "`" + standardAuthorizer + "`, or `" + oldAuthorizer + "`, turns ACLs on. Any other class stops the start."},
	{broker: "super.users", kind: principalList, sample: "User:admin;User:broker",
		doc: "The principals that may do everything, such as `User:admin;User:broker`. Brokers belong here."},
	{broker: "allow.everyone.if.no.acl.found", kind: boolean, def: "false",
		doc: "Whether a resource without any ACL is open to all, and not only to super users."},
	{broker: "quota.window.num", kind: intFrom(1), def: "11",
		doc: "A client that has been idle may produce or fetch one window's worth fewer than this of its quota at once."},
	{broker: "quota.window.size.seconds", kind: intFrom(1), def: "1",
		doc: "The length of such a window. A fetch brings at least this much of the quota, unless it is throttled."},
	{broker: providersKey, kind: list,
		doc: "The names of the providers that fill in `${...}`: `file`, `directory`, `env`, or others whose `config.providers.NAME.class` is one of Kafka's three."},
}}

var pluginSettings = section{"Kafka's security plugins", []setting{
	plugin("principal.builder.class", class, "name principals", securityPackage+"authenticator.DefaultKafkaPrincipalBuilder"),
	plugin("ssl.engine.factory.class", class, "set up TLS", securityPackage+"ssl.DefaultSslEngineFactory"),
	plugin("ssl.provider", text, "carry out TLS", "SunJSSE"),
	plugin("ssl.trustmanager.algorithm", text, "check certificates", "PKIX", "SunX509"),
	plugin("security.providers", text, "supply cryptography"),
	plugin("sasl.server.callback.handler.class", class, "check logins",
		securityPackage+"plain.internals.PlainServerCallbackHandler",
		securityPackage+"scram.internals.ScramServerCallbackHandler",
		securityPackage+"oauthbearer.OAuthBearerValidatorCallbackHandler",
		securityPackage+"oauthbearer.secured.OAuthBearerValidatorCallbackHandler"),
	plugin("sasl.oauthbearer.jwt.validator.class", class, "check tokens",
		securityPackage+"oauthbearer.DefaultJwtValidator", securityPackage+"oauthbearer.BrokerJwtValidator"),
}}

// plugin returns the row of a setting that names Java code for a job.
func plugin(name string, k kind, job string, builtIn ...string) setting {
	s := setting{broker: name, kind: k, reach: perMechanism, protects: true, builtIn: builtIn}
	s.doc = "Java code to " + job + ", which Firn cannot run. If a listener would use it, any value"
	if len(builtIn) > 0 {
		s.doc += " but Kafka's own"
	}
	s.doc += " stops the start."
	return s
}

var hostCheck = kind{kmsg.ConfigTypeString, "https or empty", oneOf("https", "").normalize}
