package store

import (
	"net/url"
	"strings"
)

// fragmentBytes is the shortest part of a longer secret that is concealed. A store
// may cut short what it echoes, or break it into lines.
const fragmentBytes = 16

// concealed is an error whose text lacks the secrets in that of its cause.
type concealed struct {
	text  string
	cause error
}

func (c concealed) Error() string { return c.text }

func (c concealed) Unwrap() error { return c.cause }

// conceal keeps the keys, of which some may be nil, out of the text of err.
func conceal(err error, known ...*keys) error {
	return concealed{hide(err.Error(), known...), err}
}

// hide puts a mark in place of each stretch of text that is taken from the keys.
func hide(text string, known ...*keys) string {
	secret := make([]bool, len(text))
	for _, k := range known {
		if k == nil {
			continue
		}
		for _, s := range []string{k.AccessKeyID, k.SecretAccessKey, k.SessionToken} {
			markFragments(secret, text, s)
			markFragments(secret, text, url.QueryEscape(s))
		}
	}
	var shown strings.Builder
	for i := range len(text) {
		switch {
		case !secret[i]:
			shown.WriteByte(text[i])
		case i == 0 || !secret[i-1]:
			shown.WriteString("[hidden]")
		}
	}
	return shown.String()
}

func markFragments(marks []bool, text, secret string) {
	size := min(len(secret), fragmentBytes)
	for start := 0; start+size <= len(text); start++ {
		if strings.Contains(secret, text[start:start+size]) {
			for i := range size {
				marks[start+i] = true
			}
		}
	}
}
