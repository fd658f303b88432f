package cli

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestControlCharactersAreShownNotObeyed(t *testing.T) {
	for text, want := range map[string]string{
		`Grüße, "世界" \ 🙂`: `Grüße, "世界" \ 🙂`,
		"\x1b[2Jred":      `\x1b[2Jred`,
		"a\tb\r\n":        `a\tb\r\n`,
		"\u009b\u202e":    `\u009b\u202e`,
		"\xff\x00":        `\xff\x00`,
	} {
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestNoCellCanBreakATable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := string(rapid.SliceOf(rapid.Byte()).Draw(t, "cell"))
		var out strings.Builder
		if err := (table{{"NAME", "|"}, {cell, "|"}}).write(&out); err != nil {
			t.Fatal(err)
		}
		head, row, _ := strings.Cut(strings.TrimSuffix(out.String(), "\n"), "\n")
		if utf8.RuneCountInString(head) != utf8.RuneCountInString(row) || !utf8.ValidString(row) || strings.ContainsFunc(row, unicode.IsControl) {
			t.Errorf("got %q", out.String())
		}
	})
}
