package meta

import (
	"crypto/hmac"
	"iter"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Credential is what SCRAM keeps in place of a password (RFC 5802, section 3).
type Credential struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

func (c Credential) equal(other Credential) bool {
	return c.Iterations == other.Iterations && hmac.Equal(c.Salt, other.Salt) &&
		hmac.Equal(c.StoredKey, other.StoredKey) && hmac.Equal(c.ServerKey, other.ServerKey)
}

type userValue struct {
	Credentials map[string]Credential `json:"credentials"` // by mechanism
}

type userName string

func (n userName) compare(other userName) int { return strings.Compare(string(n), string(other)) }

func (n userName) key() string { return usersDir + "/" + escape(string(n)) }

func parseUserName(path string) (userName, error) {
	name, err := unescape(path)
	return userName(name), err
}

// CheckUserName refuses, with Kafka's error, a name that no user may have.
func CheckUserName(name string) error {
	if name == "" {
		return Refuse(kerr.UnacceptableCredential, "a user's name must not be empty")
	}
	return checkText(kerr.UnacceptableCredential, "a user's name", name)
}

// Users is all the SCRAM users of a cluster.
type Users struct{ set[userName, userValue] }

// Users is never nil, and keeps its address from image to image until a credential changes.
func (im *Image) Users() *Users { return im.users }

// Of returns a user's credentials by mechanism, or nil.
func (s *Users) Of(user string) map[string]Credential {
	v, _ := s.entries.get(userName(user))
	return v.Credentials
}

// Names yields the users in order.
func (s *Users) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		s.entries.walk(func(name userName, _ userValue) bool { return yield(string(name)) })
	}
}

// Credential returns what a user has for a mechanism, such as SCRAM-SHA-256.
func (im *Image) Credential(user, mechanism string) (Credential, bool) {
	c, found := im.users.Of(user)[mechanism]
	return c, found
}

// CredentialChange gives a user a credential for one mechanism, or takes it away.
type CredentialChange struct {
	User, Mechanism string
	Credential      *Credential // nil to delete
}

// AlterCredentials makes at most SetBatch changes, to users that are distinct and
// checked. A user goes with the last of its credentials.
func (im *Image) AlterCredentials(changes []CredentialChange) (Change, error) {
	c := im.users.edit()
	for _, change := range changes {
		old, credentials := im.users.Of(change.User), map[string]Credential{}
		maps.Copy(credentials, old)
		if delete(credentials, change.Mechanism); change.Credential != nil {
			credentials[change.Mechanism] = *change.Credential
		}
		switch {
		case len(credentials) == 0:
			c.remove(userName(change.User))
		case !maps.EqualFunc(credentials, old, Credential.equal):
			c.put(userName(change.User), userValue{Credentials: credentials})
		}
	}
	return c.finish(usersDir, "users")
}

// CreateFirstUser stores a user with these credentials, by mechanism. The change is
// empty if the cluster has ever had a user, so one that was deleted stays deleted.
func (im *Image) CreateFirstUser(name string, credentials map[string]Credential) (Change, error) {
	if im.users.revision != 0 {
		return Change{}, nil
	}
	if err := CheckUserName(name); err != nil {
		return Change{}, err
	}
	c := im.users.edit()
	c.put(userName(name), userValue{Credentials: credentials})
	return c.finish(usersDir, "users")
}
