package classic

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

// maxIDPrefix cuts the part of a member id that the client has chosen.
const maxIDPrefix = 255

// Client is who sent a request, as DescribeGroups shows it.
type Client struct{ ID, Host string }

// A member's slices, and what its instance points to, are replaced and never
// changed, so replies may share them.
type member struct {
	id       string
	instance *string // nil unless it is static
	client   Client
	arrival  int // orders the members, the eldest first

	sessionTimeout, rebalanceTimeout time.Duration
	protocols                        []protocol // the preferred first; no name twice
	assignment                       []byte     // as the log has it

	sessionEnd time.Time
	novice     bool // it has had no answer to a join, so even waiting does not keep it alive
	owesSync   bool
	joining    *coordinator.Reply[Joined]   // only while the group is preparing
	syncing    *coordinator.Reply[Assigned] // only while it is completing
}

// protocol is a way of assigning that a member supports, such as "range".
type protocol struct {
	name     string
	metadata []byte
}

// newMemberID returns an id of Kafka's form, which ends in a random UUID.
func newMemberID(prefix string) string {
	var u [16]byte
	rand.Read(u[:])
	u[6], u[8] = u[6]&0x0f|0x40, u[8]&0x3f|0x80
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), maxIDPrefix)], "")
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// protocolsOf copies a request's protocols out of its buffer.
func protocolsOf(req *kmsg.JoinGroupRequest) []protocol {
	protocols, seen := make([]protocol, 0, len(req.Protocols)), map[string]bool{}
	for _, p := range req.Protocols {
		if !seen[p.Name] {
			seen[p.Name] = true
			protocols = append(protocols, protocol{p.Name, bytes.Clone(p.Metadata)})
		}
	}
	return protocols
}

// offers reports whether a request has just the protocols that the member has.
func (m *member) offers(req *kmsg.JoinGroupRequest) bool {
	return slices.EqualFunc(m.protocols, protocolsOf(req), func(a, b protocol) bool {
		return a.name == b.name && bytes.Equal(a.metadata, b.metadata)
	})
}

func (m *member) metadata(name string) []byte {
	for _, p := range m.protocols {
		if p.name == name {
			return p.metadata
		}
	}
	return nil
}

// mortal reports whether the member's session can end. One that waits for an
// answer cannot send heartbeats.
func (m *member) mortal() bool { return m.novice || m.joining == nil && m.syncing == nil }

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
