package certs

import (
	"encoding/asn1"
	"encoding/hex"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	commonName = asn1.ObjectIdentifier{2, 5, 4, 3}
	unit       = asn1.ObjectIdentifier{2, 5, 4, 11}
	domain     = asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	email      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}
	serial     = asn1.ObjectIdentifier{2, 5, 4, 5}
)

func tagged(oid asn1.ObjectIdentifier, tag int, value string) attributeSET {
	return attributeSET{{oid, asn1.RawValue{Tag: tag, Bytes: []byte(value)}}}
}

func text(oid asn1.ObjectIdentifier, value string) attributeSET {
	return tagged(oid, asn1.TagUTF8String, value)
}

func subject(sets ...attributeSET) []byte {
	der, _ := asn1.Marshal(sets) // which takes any raw value
	return der
}

var javaNames = map[string][]byte{
	"":                                  subject(),
	"CN=billing,OU=apps,DC=b,DC=a":      subject(tagged(domain, asn1.TagIA5String, "a"), tagged(domain, asn1.TagIA5String, "b"), text(unit, "apps"), text(commonName, "billing")),
	"OU=apps,CN=billing":                subject(text(commonName, "billing"), tagged(unit, asn1.TagPrintableString, "apps")),
	"CN=a+OU=b":                         subject(slices.Concat(text(commonName, "a"), text(unit, "b"))),
	`CN=a\,OU\=b\+\<\>\#\;\"\\`:         subject(text(commonName, `a,OU=b+<>#;"\`)),
	`CN=\ \ a b\00\ ,OU=x`:              subject(text(unit, "x"), text(commonName, "  a b\x00 ")),
	"CN=日本":                             subject(text(commonName, "日本")),
	"1.2.840.113549.1.9.1=#1603614062":  subject(tagged(email, asn1.TagIA5String, "a@b")),
	"2.5.4.5=#130137,CN=#020107,OU=two": subject(text(unit, "two"), tagged(commonName, asn1.TagInteger, "\x07"), tagged(serial, asn1.TagPrintableString, "7")),
}

func TestSubjectsAreSpelledAsInJava(t *testing.T) {
	for want, der := range javaNames {
		if got, err := distinguishedName(der); got != want || err != nil {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
}

// Java 17 reads these as UTF-8, and makes nonsense of them.
func TestOldEncodingsAreDecoded(t *testing.T) {
	got, err := distinguishedName(subject(tagged(unit, asn1.TagT61String, "\xe9"), tagged(commonName, asn1.TagBMPString, "\x00\xfc")))
	if got != "CN=ü,OU=é" {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestJavaSpellsThemSo(t *testing.T) {
	dir := t.TempDir()
	java := tool(t, "java", dir)
	must(t, os.WriteFile(filepath.Join(dir, "Spell.java"), []byte(`class Spell {
		public static void main(String[] args) throws Exception {
			for (String arg : args) {
				var name = new javax.security.auth.x500.X500Principal(java.util.HexFormat.of().parseHex(arg));
				System.out.write(("[" + name.getName() + "]").getBytes("UTF-8"));
			}
			System.out.flush();
		}
	}`), 0o600))
	names, args := slices.Sorted(maps.Keys(javaNames)), []string{"Spell.java"}
	for _, name := range names {
		args = append(args, hex.EncodeToString(javaNames[name]))
	}
	if got, want := java(args...), "["+strings.Join(names, "][")+"]"; !strings.HasSuffix(got, want) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// Otherwise a subject could pass for another.
func TestNoTwoSubjectsShareAName(t *testing.T) {
	value := rapid.StringOfN(rapid.RuneFrom([]rune("a,+=\\ #0\x00")), 0, 3, -1)
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]string{}
		for _, values := range rapid.SliceOfN(rapid.SliceOfN(value, 1, 2), 50, 50).Draw(t, "subjects") {
			for _, der := range [][]byte{
				subject(text(commonName, values[0]), text(commonName, values[len(values)-1])),
				subject(text(commonName, values[len(values)-1]+",CN="+values[0])),
				subject(text(commonName, values[0])),
			} {
				name, err := distinguishedName(der)
				if other, taken := seen[name]; err != nil || taken && other != string(der) {
					t.Fatalf("%x and %x are both %q: %v", der, other, name, err)
				}
				seen[name] = string(der)
			}
		}
	})
}

func TestMappingRules(t *testing.T) {
	const name = "CN=Billing,OU=Apps/EU,O=Shop"
	for rules, want := range map[string]string{
		"":                                     name,
		" default , ":                          name,
		"RULE:^CN=(.*?),OU=.*$/$1/":            "Billing",
		"RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L":  "billing@apps/eu",
		`RULE:^CN=(\w{1,9}),.*\/EU.*/$1\/x/U`:  "BILLING/X",
		"RULE:CN=Billing/part/,\r\n\tDEFAULT":  name,
		"RULE:^O=.*$/a/, RULE:^CN=(.).*/$1x/":  "Bx",
		`RULE:^CN=(.).*/$12 $2 \$1 $/`:         "B2 $2 $1 $",
		"RULE:^CN=(?<who>[^,]*).*/${who}-app/": "Billing-app",
		"RULE:^O=.*$/a/":                       "no rule",
		"RULE:^CN=(.*)/$1":                     "refused",
		"RULE:^CN=(.*)/$1/X":                   "refused",
		"DEFAULT DEFAULT":                      "refused",
		"RULE:^(?!x).*/a/":                     "refused",
		"RULE:a)|(b/a/":                        "refused",
	} {
		parsed, err := parseRules(rules)
		got, ok := parsed.apply(name)
		if err != nil {
			got = "refused"
		} else if !ok {
			got = "no rule"
		}
		if got != want {
			t.Errorf("%q gives %q, want %q: %v", rules, got, want, err)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, der := range javaNames {
		f.Add(`RULE:^CN=(.*?),OU=(.*)$/$1@$2\/${x}/L`, der)
	}
	f.Fuzz(func(t *testing.T, text string, der []byte) {
		name, err := distinguishedName(der)
		if strings.Contains(name, "\x00") {
			t.Errorf("%q has a bare zero", name)
		}
		if rules, bad := parseRules(text + ",DEFAULT"); err == nil && bad == nil {
			if _, ok := rules.apply(name); !ok {
				t.Errorf("%q lost its DEFAULT", text)
			}
		}
	})
}
