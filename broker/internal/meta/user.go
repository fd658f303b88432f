package meta

import (
	"iter"
	"strings"
)

// The mechanisms that a user can have a credential for.
const (
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Credential is what SCRAM keeps in place of a password (RFC 5802, section 3).
type Credential struct {
	Salt       []byte `json:"salt"`
	Iterations int    `json:"iterations"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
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

// Credential returns what a user has for a mechanism, such as ScramSHA256.
func (im *Image) Credential(user, mechanism string) (Credential, bool) {
	c, found := im.users.Of(user)[mechanism]
	return c, found
}
