package config

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

const peerMechanismKey = "sasl.mechanism.inter.broker.protocol"

// Peer says how this broker proves itself to the others. Each part is nil if their
// listener goes without it, and both are for a broker that can have no peers.
type Peer struct {
	TLS  *certs.Config
	SASL *sasl.Login
}

func (l *loader) hasPeers() bool { return len(l.Etcd.Endpoints) > 0 }

// buildPeer also asks whether a broker with these same settings would let this one in.
// The others' cannot be known, and seldom differ.
func (l *loader) buildPeer() {
	listener := l.Listeners[slices.IndexFunc(l.Listeners, func(listener Listener) bool { return listener.Name == l.Replication.Listener })]
	sc := scope{loader: l, listener: listener.Name}
	principal := auth.Anonymous // empty if it is not known
	if listener.TLS != nil {
		l.Peer.TLS = sc.tls()
		l.Peer.TLS.AnyHost = sc.text(hostCheckKey) == ""
		principal = sc.tryCertificate(listener)
	}
	if listener.SASL != nil {
		principal = ""
		if l.Peer.SASL = sc.login(listener); l.Peer.SASL != nil && l.Peer.SASL.User != "" {
			principal = auth.User(l.Peer.SASL.User)
		}
	}

	a := l.Authorizer
	switch {
	case !a.Enabled || principal == "" || slices.Contains(a.SuperUsers, string(principal)):
	case principal == auth.Anonymous:
		l.warnf("brokers reach each other on %s as %s, and cannot replicate unless anyone there may; give that listener SASL, or write %s=required on an SSL one",
			listener.Name, principal, sc.own(clientAuthKey))
	default:
		l.warnf("this broker is %s to the others, and without ACLs for that it cannot replicate or gather the console; add it to %s", principal, superUsersKey)
	}
}

// tryCertificate judges the broker's certificate as the others will, and returns
// the principal that it gives.
func (sc scope) tryCertificate(listener Listener) auth.Principal {
	source, err := certs.OpenServer(*listener.TLS, nil)
	if err != nil {
		sc.reject(err)
		return ""
	}
	own := source.Client()
	leaf, opts := own.Certificates[0].Leaf, x509.VerifyOptions{Roots: own.RootCAs, Intermediates: x509.NewCertPool()}
	for _, der := range own.Certificates[0].Certificate[1:] {
		if cert, err := x509.ParseCertificate(der); err == nil {
			opts.Intermediates.AddCert(cert)
		}
	}
	refuse := func(err error, remedy string) auth.Principal {
		key := keyStoreKey
		if !sc.isSet(key) {
			key = "ssl.keystore.certificate.chain"
		}
		sc.stop(key, fmt.Sprintf("other brokers would refuse this one's certificate on %s: %v", listener.Name, err), remedy)
		return ""
	}

	if _, err := leaf.Verify(opts); err != nil {
		return refuse(err, "use one that is valid now, for a server, from an authority in "+sc.key("ssl.truststore.location"))
	}
	if err := leaf.VerifyHostname(listener.AdvertisedHost); err != nil && !sc.loader.Peer.TLS.AnyHost {
		return refuse(err, "add that host to its subject alternative names, or advertise one that is there")
	}
	if listener.TLS.ClientAuth == certs.None {
		return auth.Anonymous
	}
	opts.KeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if _, err := leaf.Verify(opts); err != nil {
		return refuse(err, "a broker is a client too, so use one whose extended key usage has clientAuth")
	}
	principal, err := source.Self()
	if err != nil {
		return refuse(err, "add a rule for it, or DEFAULT")
	}
	return principal
}

// login returns nil after a fault.
func (sc scope) login(listener Listener) *sasl.Login {
	const key = peerMechanismKey
	l, offered := sc.loader, listener.SASL.Mechanisms
	if sc.mechanism = string(l.get(key)); !slices.Contains(offered, sc.mechanism) {
		l.stop(key, fmt.Sprintf("brokers would log in to each other by %s, which %s does not offer", sc.mechanism, listener.Name), "write "+key+"="+offered[0])
		return nil
	}
	jaas, _ := sc.jaas()
	login := jaas.Login(sc.mechanism)
	switch {
	case sc.mechanism == sasl.OAuthBearer:
		sc.fillToken(&login.Token)
		if err := login.Check(); err != nil {
			sc.reject(err)
			return nil
		}
	case login.User == "" || login.Password == "":
		sc.stopJAAS("this broker has no login for the others", `username="NAME" password="PASSWORD" ...`)
		return nil
	case sc.mechanism == sasl.Plain && listener.SASL.Users[login.User] != login.Password:
		sc.stopJAAS("its username and password are none of its users, so brokers would refuse each other", `username="NAME" password="PASSWORD" user_NAME="PASSWORD" ...`)
		return nil
	case sc.mechanism != sasl.Plain && login.User == l.InitialUser.Name && login.Password != l.InitialUser.Password:
		l.warnf("%s has another password than sasl.scram.initial.password, so in a new cluster brokers would refuse each other; make them the same, or remove the initial user",
			sc.own(jaasKey))
	}
	return &login
}

// fillToken lays the settings over what the login module's options say.
func (sc scope) fillToken(token *sasl.TokenConfig) {
	token.URL = sc.text(oauthPrefix + "token.endpoint.url")
	token.ClientID = cmp.Or(sc.text(oauthPrefix+"client.credentials.client.id"), token.ClientID)
	token.ClientSecret = cmp.Or(sc.secret(oauthPrefix+"client.credentials.client.secret"), token.ClientSecret)
	token.Scope = cmp.Or(sc.text(oauthPrefix+"scope"), token.Scope)
}
