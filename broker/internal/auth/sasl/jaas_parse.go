package sasl

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ParseJAAS reads a value of sasl.jaas.config:
//
//	module required key="value" ... ;
//
// An error gives a position and never any of the text: where a quote is missing,
// a piece of a password looks like a key.
func ParseJAAS(text string) (JAAS, error) {
	s := &jaasScanner{text: text}
	module, ok := s.word()
	if !ok {
		return JAAS{}, s.fault("expected a login module, such as " + modules[ScramSHA512])
	}
	if strings.HasSuffix(module, "{") || s.take("{") {
		return JAAS{}, s.fault("this is a section of a JAAS file; give only what is between its braces")
	}
	if flag, _ := s.word(); !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(flag)) {
		return JAAS{}, s.fault(`expected the word "required" after the login module`)
	}

	j := JAAS{Module: module, Options: map[string]string{}}
	for !s.take(";") {
		if s.atEnd() {
			return JAAS{}, s.fault(`expected ";" at the end; in a file, each line but the last must end in a backslash`)
		}
		key, ok := s.word()
		if !ok || !s.take("=") {
			return JAAS{}, s.fault(`expected an option, as in username="admin"; a value with spaces or signs needs straight double quotes`)
		}
		if j.Options[key], ok = s.word(); !ok {
			return JAAS{}, s.fault("expected a value between two straight double quotes")
		}
	}
	if !s.atEnd() {
		return JAAS{}, s.fault(`there is more after the ";" that ends the one login module`)
	}
	return j, nil
}

// jaasScanner takes all that Kafka does, with the same meaning, and also bare
// words that Java would take for numbers or signs.
type jaasScanner struct {
	text  string
	at    int // the next byte
	token int // where the last token that was looked at begins
}

var (
	jaasBlank  = regexp.MustCompile(`^(?:[\x00-\x20]|/\*(?s:.*?)\*/|//.*)*`)
	jaasWord   = regexp.MustCompile(`^(?:"(?:[^"\\\r\n]|\\(?s:.))*"|'(?:[^'\\\r\n]|\\(?s:.))*'|[^\x00-\x20"'“”‘’=;/]+)`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|(?s:.))`)
)

func (s *jaasScanner) rest() string {
	s.at += len(jaasBlank.FindString(s.text[s.at:]))
	s.token = s.at
	return s.text[s.at:]
}

func (s *jaasScanner) atEnd() bool { return s.rest() == "" }

func (s *jaasScanner) take(sign string) bool {
	found := strings.HasPrefix(s.rest(), sign)
	if found {
		s.at += len(sign)
	}
	return found
}

func (s *jaasScanner) word() (string, bool) {
	word := jaasWord.FindString(s.rest())
	s.at += len(word)
	if strings.HasPrefix(word, `"`) || strings.HasPrefix(word, `'`) {
		return jaasEscape.ReplaceAllStringFunc(word[1:len(word)-1], unescapeJava), true
	}
	return word, word != ""
}

func unescapeJava(escape string) string {
	escaped := escape[1:]
	if code, err := strconv.ParseUint(escaped, 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escaped); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escaped
}

func (s *jaasScanner) fault(what string) error {
	return fmt.Errorf("at character %d: %s", utf8.RuneCountInString(s.text[:s.token])+1, what)
}
