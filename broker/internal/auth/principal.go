// Package auth names who a client is. Its packages establish that, by certificate or
// by SASL, and decide what it may do.
package auth

import "strings"

// A Principal is an identity in Kafka's form, such as "User:billing".
type Principal string

// Anonymous is the principal of a client that has shown no credentials.
const Anonymous Principal = "User:ANONYMOUS"

// User returns the principal of a user's name.
func User(name string) Principal { return Principal("User:" + name) }

// Name returns the principal without its type.
func (p Principal) Name() string {
	_, name, _ := strings.Cut(string(p), ":")
	return name
}
