package meta

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// MaxNameLength leaves room in a 255-byte file name for a dash and a partition.
const MaxNameLength = 249

// CheckName refuses, with Kafka's error, a name that no topic may have.
func CheckName(name string) error {
	switch {
	case name == "":
		return Refuse(kerr.InvalidTopicException, "a topic's name must not be empty")
	case name == "." || name == "..":
		return Refuse(kerr.InvalidTopicException, "a topic cannot be named %q", name)
	case len(name) > MaxNameLength:
		return Refuse(kerr.InvalidTopicException, "a topic's name may have %d characters, not %d", MaxNameLength, len(name))
	case strings.ContainsFunc(name, illegalInName):
		return Refuse(kerr.InvalidTopicException, "topic name %q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// Internal reports whether the name is that of a topic in which coordinators keep
// their state.
func Internal(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}

func illegalInName(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '.' && r != '_' && r != '-'
}

// CheckNewName refuses a name that is illegal, taken, or differs from a taken
// one only by '.' for '_', which Kafka's metric names do not tell apart.
func (im *Image) CheckNewName(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if im.Topic(name) != nil {
		return Refuse(kerr.TopicAlreadyExists, "topic %q already exists", name)
	}
	folded := foldName(name)
	for _, t := range im.topics {
		if t.folded == folded {
			return Refuse(kerr.InvalidTopicException, "topic %q collides with existing topic %q: '.' and '_' count as the same", name, t.Name)
		}
	}
	return nil
}

func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }

// Refuse returns an error that wraps code and reads as the message alone.
func Refuse(code *kerr.Error, format string, args ...any) error {
	return &refusal{code: code, message: fmt.Sprintf(format, args...)}
}

type refusal struct {
	code    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.code }
