package manifest

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
)

// Kind is a kind of object in a partition's directory. Kinds are ordered as
// they must be deleted: whatever lists an object goes before it.
type Kind int

// The kinds of object.
const (
	KindManifest Kind = iota
	KindPage
	KindSegment
)

// Origin is what an object's name says about it.
type Origin struct {
	Kind Kind
	// Epoch is the leader epoch of the broker that wrote it.
	Epoch int32
	// Sequence is set for a manifest, and Base for the other kinds.
	Sequence, Base int64
}

// Nonce returns a random word that keeps a key from ever being used twice.
func Nonce() string {
	var nonce [8]byte
	_, _ = rand.Read(nonce[:]) // It never fails.
	return hex.EncodeToString(nonce[:])
}

// SegmentName returns a new stem for the two objects of a segment.
func SegmentName(base int64, epoch int32) string {
	return fmt.Sprintf("%020d.%d-%s", base, epoch, Nonce())
}

// KeysSuffix ends the name of a key list.
const KeysSuffix = ".keys"

// KeysName returns a new name for the key list of the segment at base.
func KeysName(base int64, epoch int32) string { return SegmentName(base, epoch) + KeysSuffix }

// Stem begins the name of every manifest, and of no other object.
const Stem = "manifest."

func manifestName(epoch int32, sequence int64) string {
	return fmt.Sprintf(Stem+"%d.%d-%s.json", epoch, sequence, Nonce())
}

func pageName(base int64, epoch int32) string {
	return fmt.Sprintf("page.%s.json", SegmentName(base, epoch))
}

var namePatterns = [...]*regexp.Regexp{
	KindManifest: regexp.MustCompile(`^manifest\.(?<epoch>\d+)\.(?<number>\d+)-[0-9a-f]{16}\.json$`),
	KindPage:     regexp.MustCompile(`^page\.(?<number>\d{20})\.(?<epoch>\d+)-[0-9a-f]{16}\.json$`),
	KindSegment:  regexp.MustCompile(`^(?<number>\d{20})\.(?<epoch>\d+)-[0-9a-f]{16}\.(?:log|meta|keys)$`),
}

// ParseName reads an object's name. It reports false for one that Firn would
// not have written.
func ParseName(name string) (Origin, bool) {
	for kind, pattern := range namePatterns {
		fields := pattern.FindStringSubmatch(name)
		if fields == nil {
			continue
		}
		epoch, epochErr := strconv.ParseInt(fields[pattern.SubexpIndex("epoch")], 10, 32)
		number, numberErr := strconv.ParseInt(fields[pattern.SubexpIndex("number")], 10, 64)
		switch {
		case epochErr != nil || numberErr != nil:
		case Kind(kind) == KindManifest:
			return Origin{Kind: KindManifest, Epoch: int32(epoch), Sequence: number}, true
		default:
			return Origin{Kind: Kind(kind), Epoch: int32(epoch), Base: number}, true
		}
	}
	return Origin{}, false
}
