package sasl

import (
	"bytes"
	"fmt"
)

const maxSaltBytes = 1024

// SaltedCredential makes a credential of a password that its owner has salted, as
// AlterUserScramCredentials brings it. It refuses one that no login could match,
// and keeps none of its arguments.
func SaltedCredential(mechanism string, salt, salted []byte, iterations int) (Credential, error) {
	switch hash, ok := scramHashes[mechanism]; {
	case !ok:
		return Credential{}, fmt.Errorf("%s is not a SCRAM mechanism", quote(mechanism))
	case iterations < MinIterations || iterations > MaxIterations:
		return Credential{}, fmt.Errorf("a credential takes %d to %d iterations, not %d", MinIterations, MaxIterations, iterations)
	case len(salt) == 0 || len(salt) > maxSaltBytes:
		return Credential{}, fmt.Errorf("a salt has 1 to %d bytes, not %d", maxSaltBytes, len(salt))
	case len(salted) != hash().Size():
		return Credential{}, fmt.Errorf("a password that is salted for %s has %d bytes, not %d", mechanism, hash().Size(), len(salted))
	default:
		return Credential{
			Salt:       bytes.Clone(salt),
			Iterations: iterations,
			StoredKey:  digest(hash, sign(hash, salted, "Client Key")),
			ServerKey:  sign(hash, salted, "Server Key"),
		}, nil
	}
}
