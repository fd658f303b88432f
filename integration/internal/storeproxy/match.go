package storeproxy

import (
	"regexp"
	"slices"
	"time"
)

// Match selects requests. A proxy calls it under its lock, once for each
// request in order of arrival, so it may keep state but must not call the proxy.
type Match func(Request) bool

// All accepts what every match accepts. It stops at the first that does not, so
// one that counts, such as First, belongs last.
func All(match ...Match) Match {
	return func(r Request) bool {
		return !slices.ContainsFunc(match, func(m Match) bool { return m != nil && !m(r) })
	}
}

// Ops accepts the given operations.
func Ops(ops ...Op) Match {
	return func(r Request) bool { return slices.Contains(ops, r.Op) }
}

// Writes accepts whatever can change a store.
func Writes() Match {
	return Ops(Put, Delete, BeginUpload, PutPart, CompleteUpload, AbortUpload, CreateBucket)
}

// Key accepts the requests that name a key in which a regular expression is found.
func Key(pattern string) Match {
	re := regexp.MustCompile(pattern)
	return func(r Request) bool { return re.MatchString(r.Key) || slices.ContainsFunc(r.Keys, re.MatchString) }
}

// First accepts the first n requests that it is shown.
func First(n int) Match {
	return func(Request) bool { n--; return n >= 0 }
}

// Nth accepts only the nth request that it is shown, counting from 1.
func Nth(n int) Match {
	return func(Request) bool { n--; return n == 0 }
}

// Above lets n requests by in any period, and accepts the rest.
func Above(n int, period time.Duration) Match {
	var passed []time.Time // within the last period, oldest first
	return func(r Request) bool {
		for len(passed) > 0 && r.Began.Sub(passed[0]) >= period {
			passed = passed[1:]
		}
		if len(passed) >= n {
			return true
		}
		passed = append(passed, r.Began)
		return false
	}
}
