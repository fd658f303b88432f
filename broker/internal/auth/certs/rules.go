package certs

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	// A slash in a pattern or a replacement has a backslash before it. A comma needs none.
	ruleSyntax = regexp.MustCompile(`^(?:(?i:DEFAULT)|(?i:RULE):((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LUlu]?))\s*(?:,|$)`)
	// The parts of a replacement that Java does not take literally.
	replacementSyntax = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)
)

// rules are ssl.principal.mapping.rules. The first that matches a whole name applies.
type rules []rule

// The zero rule is DEFAULT, which leaves any name as it is.
type rule struct {
	whole, pattern *regexp.Regexp
	template       string
	casing         string // L, U or empty
}

func parseRules(text string) (parsed rules, err error) {
	for {
		if text = strings.TrimLeft(text, ", \t\r\n"); text == "" {
			break
		}
		m := ruleSyntax.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("%q begins with neither DEFAULT nor RULE:pattern/replacement/, with an optional L or U", text)
		}
		var r rule
		if strings.Contains(m[0], "/") {
			if r, err = newRule(m[1], m[2], m[3]); err != nil {
				return nil, err
			}
		}
		parsed, text = append(parsed, r), text[len(m[0]):]
	}
	if len(parsed) == 0 {
		return rules{{}}, nil
	}
	return parsed, nil
}

func newRule(pattern, replacement, casing string) (r rule, err error) {
	if r.pattern, err = regexp.Compile(pattern); err == nil {
		r.whole, err = regexp.Compile(`^(?:` + pattern + `)$`)
	}
	if err != nil {
		return r, fmt.Errorf("%w; a pattern can have no lookaround or backreference", err)
	}
	r.template, r.casing = replacementSyntax.ReplaceAllStringFunc(replacement, r.translate), strings.ToUpper(casing)
	return r, nil
}

// translate puts a part of Java's replacement in Go's terms. A group's number has as many
// digits as still name a group, and Kafka takes one that names none for text.
func (r rule) translate(part string) string {
	switch {
	case part[0] == '\\':
		return strings.ReplaceAll(part[1:], "$", "$$")
	case strings.HasPrefix(part, "${"):
		return part
	}
	for end := len(part); end > 1; end-- {
		if group, err := strconv.Atoi(part[1:end]); err == nil && group <= r.pattern.NumSubexp() {
			return fmt.Sprintf("${%d}%s", group, part[end:])
		}
	}
	return "$" + part
}

func (rs rules) apply(name string) (string, bool) {
	for _, r := range rs {
		if r.pattern == nil {
			return name, true
		}
		if !r.whole.MatchString(name) {
			continue
		}
		switch name = r.pattern.ReplaceAllString(name, r.template); r.casing {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return name, true
	}
	return "", false
}
