package sasl

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestJAASIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]map[string]string{
		`m required;`: {},
		"\tm  REQUIRED\r\n a = \"1\"\r\n b='2' ; \r\n":   {"a": "1", "b": "2"},
		`m optional a="1"b=word-2.x_$ c=123 d="";`:       {"a": "1", "b": "word-2.x_$", "c": "123", "d": ""},
		`m required "user_a b"="; = // /* '" a="1" a=2;`: {"user_a b": "; = // /* '", "a": "2"},
		"m /* a=1 */ required // b=2\n c=3; // end":      {"c": "3"},
		`m required a="\"\\\t\101\7\401\q\é";`:           {"a": "\"\\\tA\a 1qé"},
	} {
		if j, err := ParseJAAS(text); err != nil || j.Module != "m" || !maps.Equal(j.Options, want) {
			t.Errorf("%q is %q, want %q: %v", text, j, want, err)
		}
	}
}

func TestAFaultInJAASHasAPlaceAndARemedyButNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "character 1: expected a login module",
		`m password="hush";`:                `character 3: expected the word "required"`,
		`m required password="hush"`:        `character 27: expected ";"`,
		`m required password="hush;`:        "character 21: expected a value",
		`m required password=“hush”;`:       "character 21: expected a value between two straight",
		`m required password=;`:             "character 21: expected a value",
		`m required password=hush hush;`:    "character 30: expected an option",
		`m required password=hush/hush;`:    "character 25: expected an option",
		`m required password="é"hush"hush;`: "character 28: expected an option",
		`m required password=hush;hush;`:    "character 26: there is more",
		`m required; other required;`:       "character 13: there is more",
		`KafkaClient { m required; };`:      "between its braces",
	} {
		if _, err := ParseJAAS(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnyQuotedOptionsComeBack(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "options")
		text := "m required"
		for key, value := range want {
			text += ` "` + escape(key) + `"="` + escape(value) + `"`
		}
		if j, err := ParseJAAS(text + ";"); err != nil || !maps.Equal(j.Options, want) {
			t.Fatalf("%q is %q: %v", text, j.Options, err)
		}
	})
}

func TestJAASGivesUsersAndLogins(t *testing.T) {
	j, err := ParseJAAS(modules[Plain] + ` required username="admin" password="a" user_admin="a" user_reader="b" clientId=c clientSecret=d scope=e extension_f=g;`)
	check(t, err)
	if !maps.Equal(j.Users(), map[string]string{"admin": "a", "reader": "b"}) {
		t.Errorf("the users are %q", j.Users())
	}
	if l := j.Login(Plain); l.User != "admin" || l.Password != "a" {
		t.Errorf("the login is %+v", l)
	}
	if c := j.Login(OAuthBearer).Token; c.ClientID+c.ClientSecret+c.Scope+c.Extensions["f"] != "cdeg" {
		t.Errorf("the token comes by %+v", c)
	}
	if j.Serves(Plain) != nil || j.Serves(ScramSHA256) == nil || j.Serves("GSSAPI") == nil {
		t.Error("PLAIN's module must serve PLAIN alone")
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(`m required a="\101" /* */ b='c'; // d`)
	f.Add("m required a=\"\\\xff")
	placed := regexp.MustCompile(`^at character \d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseJAAS(text); err != nil && !placed.MatchString(err.Error()) {
			t.Fatalf("the error has no place: %v", err)
		}
	})
}
