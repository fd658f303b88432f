package certs

import (
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// keywords are the attributes that RFC 2253 has names for.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// The end of this name tells encoding/asn1 what to expect.
type attributeSET []attribute

// distinguishedName spells a subject as Java's X500Principal does, since that is what
// ACLs hold. Go's pkix.Name has another order, other keywords and other escapes.
func distinguishedName(subject []byte) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(subject, &sets); err != nil {
		return "", fmt.Errorf("the certificate's subject: %w", err)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var spelled []string
		for _, a := range set {
			spelled = append(spelled, a.String())
		}
		parts = append(parts, strings.Join(spelled, "+"))
	}
	return strings.Join(parts, ","), nil
}

func (a attribute) String() string {
	keyword, named := keywords[a.Type.String()]
	if !named {
		keyword = a.Type.String()
	}
	var text string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil || !named || a.Value.Tag == asn1.TagNumericString {
		return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
	}
	return keyword + "=" + escape(text)
}

func escape(value string) string {
	const blanks = " \r"
	first, end := len(value)-len(strings.TrimLeft(value, blanks)), len(strings.TrimRight(value, blanks))
	var b strings.Builder
	for i, c := range []byte(value) {
		switch {
		case c == 0:
			b.WriteString(`\00`)
		case i < first || i >= end || strings.IndexByte(`,=+<>#;"\`, c) >= 0:
			b.Write([]byte{'\\', c})
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}
