package config

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// embedded, as etcd.endpoints, runs etcd inside the broker.
const embedded = "embedded"

const (
	endpointsKey = "etcd.endpoints"
	caKey        = "etcd.tls.ca.file"
	certKey      = "etcd.tls.cert.file"
	keyKey       = "etcd.tls.key.file"
	userKey      = "etcd.username"
	passwordKey  = "etcd.password"
)

// Etcd says where the cluster's metadata is.
type Etcd struct {
	// Exactly one is set: the Endpoints of an external etcd, or the Dir of the
	// embedded one. The endpoints are URLs, all http or all https.
	Endpoints []string
	Dir       string

	Prefix         string
	SessionTimeout time.Duration

	// The files are for https. The last two are both set or both empty, and so
	// are Username and Password.
	CAFile, CertFile, KeyFile string
	Username, Password        string
	// History is how much of it the controller leaves when it compacts an
	// external etcd, or 0 if it does not.
	History time.Duration
}

func (l *loader) buildEtcd() {
	l.Etcd = Etcd{
		Prefix:         string(l.get("etcd.prefix")),
		SessionTimeout: l.get("broker.session.timeout.ms").duration(),
	}
	if strings.Trim(l.Etcd.Prefix, "/") == "" {
		l.stop("etcd.prefix", "it would claim every key of etcd", "write etcd.prefix=/firn")
	}
	if !strings.EqualFold(string(l.get(endpointsKey)), embedded) {
		l.buildExternalEtcd()
		return
	}
	l.Etcd.Dir = EmbeddedDir(l.Tier.Dirs[0])
	l.derived["offsets.topic.replication.factor"] = "1"
	l.derived["transaction.state.log.replication.factor"] = "1"
	l.derived["transaction.state.log.min.isr"] = "1"
	external := []string{caKey, certKey, keyKey, userKey, passwordKey, "etcd.compaction.enable", "etcd.compaction.retention.ms"}
	switch i := slices.IndexFunc(external, l.isSet); {
	case i < 0:
	case l.isSet(endpointsKey):
		l.warnf("%s has no effect on the embedded etcd", strings.Join(slices.DeleteFunc(external, func(key string) bool { return !l.isSet(key) }), ", "))
	default:
		l.stop(external[i], "it is for an external etcd, but with no etcd.endpoints this broker would be a cluster of its own",
			"write etcd.endpoints=https://HOST:2379, or etcd.endpoints=embedded for a single broker")
	}
}

// EmbeddedDir returns where the embedded etcd lies in the first log dir.
func EmbeddedDir(logDir string) string { return filepath.Join(logDir, "_etcd") }

func (l *loader) buildExternalEtcd() {
	e := &l.Etcd
	e.CAFile, e.CertFile, e.KeyFile = string(l.get(caKey)), string(l.get(certKey)), string(l.get(keyKey))
	e.Username, e.Password = string(l.get(userKey)), l.secret(passwordKey)
	if l.get("etcd.compaction.enable").bool() {
		e.History = l.get("etcd.compaction.retention.ms").duration()
	}
	l.requireBoth(certKey, keyKey)
	l.requireBoth(userKey, passwordKey)

	items := l.get(endpointsKey).list()
	if len(items) == 0 || slices.ContainsFunc(items, func(item string) bool { return etcdURL(item) == nil }) {
		l.stop(endpointsKey, "it must be the one word embedded, or a list of addresses with ports and with no path or password",
			"write etcd.endpoints=embedded or, for example, etcd.endpoints=http://etcd-1:2379,http://etcd-2:2379")
		return
	}
	// etcd's client would take the first address's word for all of them.
	hasFiles := e.CAFile != "" || e.CertFile != ""
	scheme := "http"
	if hasFiles || slices.ContainsFunc(items, func(item string) bool { return etcdURL(item).Scheme == "https" }) {
		scheme = "https"
	}
	var mixed bool
	for _, item := range items {
		u := etcdURL(item)
		mixed = mixed || u.Scheme != "" && u.Scheme != scheme
		e.Endpoints = append(e.Endpoints, scheme+"://"+u.Host)
	}
	if mixed {
		l.stop(endpointsKey, "an http address would be used in the clear, though other settings ask for TLS",
			"write etcd.endpoints="+strings.Join(e.Endpoints, ","))
	}
}

// etcdURL parses an address of etcd, or returns nil. Its scheme may be empty.
func etcdURL(item string) *url.URL {
	if !strings.Contains(item, "://") {
		item = "//" + item
	}
	u, err := url.Parse(item)
	if err != nil || !slices.Contains([]string{"", "http", "https"}, u.Scheme) || u.User != nil || u.Port() == "" || strings.Trim(u.Path, "/") != "" {
		return nil
	}
	return u
}
