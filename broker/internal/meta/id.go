package meta

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// TopicID tells a topic from every other, even one that had its name.
type TopicID [16]byte

// NewTopicID returns a random id. Like Kafka's, it never prints with a leading
// dash, which command lines would take for a flag.
func NewTopicID() TopicID {
	for {
		var id TopicID
		rand.Read(id[:])
		if id.String()[0] != '-' {
			return id
		}
	}
}

// String returns the id as Kafka prints it: 22 characters of base64url.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *TopicID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	*id = TopicID(raw)
	return nil
}
