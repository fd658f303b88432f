package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"fmt"

	"github.com/xdg-go/scram"
)

// The iteration counts that Kafka allows a SCRAM credential.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// Credential is what a broker keeps of a SCRAM password: enough to check a login,
// and not enough to make one.
type Credential struct {
	Salt       []byte
	Iterations int
	StoredKey  []byte
	ServerKey  []byte
}

// Lookup finds a user's credential for a SCRAM mechanism.
type Lookup func(user, mechanism string) (Credential, bool)

var scramHashes = map[string]scram.HashGeneratorFcn{ScramSHA256: scram.SHA256, ScramSHA512: scram.SHA512}

// NewCredential salts a password anew. As in Kafka, the password's bytes count as
// they are, without SASLprep.
func NewCredential(mechanism, password string, iterations int) (Credential, error) {
	hash, ok := scramHashes[mechanism]
	if !ok {
		return Credential{}, fmt.Errorf("%s is not a SCRAM mechanism", quote(mechanism))
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(hash, password, salt, iterations, hash().Size())
	if err != nil {
		return Credential{}, fmt.Errorf("salt a password: %w", err)
	}
	return SaltedCredential(mechanism, salt, salted, iterations)
}

func sign(hash scram.HashGeneratorFcn, key []byte, text string) []byte {
	mac := hmac.New(hash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func digest(hash scram.HashGeneratorFcn, data []byte) []byte {
	h := hash()
	h.Write(data)
	return h.Sum(nil)
}
