package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/certs"
)

const (
	authorizerKey = "authorizer.class.name"
	superUsersKey = "super.users"
	noACLKey      = "allow.everyone.if.no.acl.found"

	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	oldAuthorizer      = "kafka.security.authorizer.AclAuthorizer"
)

// Authorizer says whether ACLs are enforced, and how.
type Authorizer struct {
	Enabled bool
	// SuperUsers are principals, such as "User:admin".
	SuperUsers   []string
	AllowIfNoACL bool
}

// Quota says that a client's rate is measured over so many Windows, each a Window long.
type Quota struct {
	Windows int
	Window  time.Duration
}

var authorizerClass = kind{kmsg.ConfigTypeString, "a class, or empty", func(v string) (string, error) {
	v, err := oneOf(standardAuthorizer, oldAuthorizer, "kafka.security.auth.SimpleAclAuthorizer", "").normalize(v)
	if err != nil {
		return "", errors.New("Firn has only Kafka's own authorizer, and runs no plugins") //nolint:staticcheck // It begins with a name.
	}
	return v, nil
}}

// principalList has semicolons, since a certificate's name has commas.
var principalList = kind{kmsg.ConfigTypeString, "a list of User:NAME, with semicolons", func(v string) (string, error) {
	var principals []string
	for item := range strings.SplitSeq(v, ";") {
		typ, name, _ := strings.Cut(item, ":")
		typ, name = strings.TrimSpace(typ), strings.TrimSpace(name)
		switch {
		case strings.TrimSpace(item) == "":
		case !strings.EqualFold(typ, "User") || name == "" || strings.Contains(strings.ToLower(name), "user:"):
			return "", errRange
		default:
			principals = append(principals, string(auth.User(name)))
		}
	}
	return strings.Join(principals, ";"), nil
}}

// spacedSubject matches a certificate's name as keytool and openssl print it.
var spacedSubject = regexp.MustCompile(`, +[A-Z]+ ?=|[A-Z] = `)

func (l *loader) buildAuthorizer() {
	l.Quota = Quota{l.get("quota.window.num").int(), duration(1000 * l.get("quota.window.size.seconds").int64())}
	if !l.isSet(authorizerKey) {
		if l.isSet(superUsersKey) || l.isSet(noACLKey) {
			l.warnf("%s and %s have no effect, and every client may do everything; to enforce ACLs, write %s=%s",
				superUsersKey, noACLKey, authorizerKey, standardAuthorizer)
		}
		return
	}
	a := Authorizer{Enabled: true, AllowIfNoACL: l.get(noACLKey).bool()}
	for principal := range strings.FieldsFuncSeq(string(l.get(superUsersKey)), func(r rune) bool { return r == ';' }) {
		if a.SuperUsers = append(a.SuperUsers, principal); spacedSubject.MatchString(principal) {
			l.warnf("%s in %s matches no certificate; write its name without spaces after commas or around =", principal, superUsersKey)
		}
	}
	if l.Authorizer = a; len(a.SuperUsers) == 0 && !a.AllowIfNoACL {
		l.warnf("in a cluster without ACLs nobody could create the first; write %s=User:NAME", superUsersKey)
	}
	if slices.Contains(a.SuperUsers, string(auth.Anonymous)) {
		for _, listener := range l.Listeners {
			if listener.SASL == nil && (listener.TLS == nil || listener.TLS.ClientAuth != certs.Required) {
				l.warnf("%s is in %s, so anyone who reaches %s at %s may do everything", auth.Anonymous, superUsersKey, listener.Name, listener.Bind)
			}
		}
	}
}
