package peer

import "bytes"

const (
	clientIDPrefix = "firn-broker-"
	// clientIDAt is past a frame's key, version, correlation id and the id's length.
	clientIDAt = 10

	// OpeningBytes is as much of a frame as Sent looks at.
	OpeningBytes = clientIDAt + len(clientIDPrefix)
)

// Sent reports whether a frame, without its size, says that it comes from a broker.
// That is a claim, which anyone can make.
func Sent(frame []byte) bool {
	return len(frame) >= OpeningBytes && bytes.HasPrefix(frame[clientIDAt:], []byte(clientIDPrefix))
}
