package config

import (
	"crypto/tls"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/auth/certs"
)

const (
	keyStoreKey   = "ssl.keystore.location"
	clientAuthKey = "ssl.client.auth"
	hostCheckKey  = "ssl.endpoint.identification.algorithm"
	rulesKey      = "ssl.principal.mapping.rules"
	suitesKey     = "ssl.cipher.suites"
)

// tls returns what both sides of a connection take from the settings.
func (sc scope) tls() *certs.Config {
	// The content of a store tells its type.
	sc.key("ssl.keystore.type")
	sc.key("ssl.truststore.type")
	return &certs.Config{
		KeyStore:          certs.Store{Location: sc.text(keyStoreKey), Password: sc.secret("ssl.keystore.password")},
		Key:               sc.secret("ssl.keystore.key"),
		CertificateChain:  sc.secret("ssl.keystore.certificate.chain"),
		KeyPassword:       sc.secret("ssl.key.password"),
		TrustStore:        certs.Store{Location: sc.text("ssl.truststore.location"), Password: sc.secret("ssl.truststore.password")},
		TrustCertificates: sc.secret("ssl.truststore.certificates"),
		Protocols:         sc.get("ssl.enabled.protocols").list(),
		CipherSuites:      sc.get(suitesKey).list(),
	}
}

// serverTLS returns a listener's side, having tried its stores. Only a listener whose
// clients are known by their certificates inherits the broker's ssl.client.auth.
func (sc scope) serverTLS(byCertificate bool) *certs.Config {
	l, cfg := sc.loader, sc.tls()
	sc.refusePlugins("ssl.engine.factory.class", "ssl.provider", "ssl.trustmanager.algorithm")
	cfg.ClientAuth = certs.None
	switch asked := certs.ClientAuth(sc.get(clientAuthKey)); {
	case byCertificate:
		cfg.ClientAuth, cfg.MappingRules = asked, sc.text(rulesKey)
	case sc.key(clientAuthKey) != clientAuthKey:
		cfg.ClientAuth = asked
	case asked != certs.None && sc.listener != httpName:
		l.warnf("%s does not apply to %s, which has SASL; to ask its clients for certificates too, write %s=%s",
			l.mention(clientAuthKey), sc.listener, sc.own(clientAuthKey), asked)
	}

	if cfg.KeyStore.Location+cfg.Key+cfg.CertificateChain == "" {
		sc.stop(keyStoreKey, "for SSL, the listener "+sc.listener+" needs a private key and a certificate",
			"write "+sc.key(keyStoreKey)+"=FILE, or give them as ssl.keystore.key and ssl.keystore.certificate.chain")
		return cfg
	}
	source, err := certs.OpenServer(*cfg, nil)
	if err != nil {
		sc.reject(err)
		return cfg
	}
	if expires := source.Stats().Expires; expires.Before(time.Now()) {
		l.warnf("the certificate of %s expired on %s, so clients will refuse it; renew it", sc.listener, expires.UTC().Format(time.DateOnly))
	}
	if named, all := countSuites13(source.Client().CipherSuites); 0 < named && named < all {
		l.warnf("%s names only some suites of TLS 1.3, but they are on or off together; to turn them off, name none", l.mention(sc.key(suitesKey)))
	}
	return cfg
}

func countSuites13(ids []uint16) (named, all int) {
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
			if all++; slices.Contains(ids, suite.ID) {
				named++
			}
		}
	}
	return named, all
}
