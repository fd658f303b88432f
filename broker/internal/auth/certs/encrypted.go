package certs

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

// maxRounds is a few seconds of hashing.
const maxRounds = 10_000_000

var (
	oidPBES2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	// Kafka on older Javas reads no PBES2, so its users' keys are mostly in this scheme.
	oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

	errKeyDamaged  = errors.New("its encrypted key is damaged")
	errKeyPassword = errors.New("ssl.key.password does not open its key")
)

// decryptKey opens PKCS#8's EncryptedPrivateKeyInfo.
func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	var info struct {
		Scheme pkix.AlgorithmIdentifier
		Sealed []byte
	}
	switch _, err := asn1.Unmarshal(der, &info); {
	case err != nil:
		return nil, errKeyDamaged
	case password == "":
		return nil, errors.New("its key is encrypted; set ssl.key.password")
	case info.Scheme.Algorithm.Equal(oidPBES2):
		return decryptPBES2(der, password)
	case info.Scheme.Algorithm.Equal(oidSHA1TripleDES):
		return decryptTripleDES(info.Scheme.Parameters.FullBytes, info.Sealed, password)
	}
	return nil, fmt.Errorf("its key is encrypted by the scheme %s; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc", info.Scheme.Algorithm)
}

func decryptPBES2(der []byte, password string) (key crypto.PrivateKey, err error) {
	defer func() {
		if recover() != nil { // The library hands lengths to the cipher unchecked.
			err = errKeyDamaged
		}
	}()
	if key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password)); err != nil {
		return nil, fmt.Errorf("%w: %w", errKeyPassword, err)
	}
	return key, nil
}

func decryptTripleDES(parameters, sealed []byte, password string) (crypto.PrivateKey, error) {
	var d derivation
	if _, err := asn1.Unmarshal(parameters, &d); err != nil || len(d.Salt) == 0 || d.Rounds > maxRounds || len(sealed)%des.BlockSize != 0 {
		return nil, errKeyDamaged
	}
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(d.derive(password, forKey, 3*des.BlockSize))
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(sealed))
	cipher.NewCBCDecrypter(block, d.derive(password, forIV, des.BlockSize)).CryptBlocks(plain, sealed)
	key, err := x509.ParsePKCS8PrivateKey(plain) // which stops before the padding
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// A derivation makes keys of a password as RFC 7292 does, in appendix B.2.
type derivation struct {
	Salt   []byte
	Rounds int
}

func (d derivation) derive(password string, purpose byte, size int) (out []byte) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(wholeBlocks(d.Salt), wholeBlocks(wide))
	for len(out) < size {
		sum := sha1.Sum(slices.Concat(wholeBlocks([]byte{purpose}), input))
		for range d.Rounds - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)

		// Each block of the input, as a number, grows by the sum and one.
		addend := wholeBlocks(sum[:])
		for block := range slices.Chunk(input, sha1.BlockSize) {
			carry := 1
			for i, b := range slices.Backward(block) {
				carry += int(b) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out[:size]
}

// wholeBlocks repeats p up to the end of its last block.
func wholeBlocks(p []byte) []byte {
	size := (len(p) + sha1.BlockSize - 1) / sha1.BlockSize * sha1.BlockSize
	return bytes.Repeat(p, size/len(p)+1)[:size]
}
