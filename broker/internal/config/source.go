package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A layer is a source of settings. A later one overrides an earlier one.
type layer int

const (
	fromFile layer = iota
	fromEnvironment
	fromOverride
)

// An input is a key's value as the operator wrote it.
type input struct {
	text  string
	layer layer
	// origin completes "set in ...".
	origin string
}

const envPrefix = "FIRN_"

// notSettings matches the variables that belong to the tests, and those that
// Kubernetes injects for a service named firn or firn-something.
var notSettings = regexp.MustCompile(`^FIRN_(TEST_|PORT$|SERVICE_|(\w+_)?(PORT_\d|SERVICE_(HOST|PORT)))`)

// gather merges the three layers, and reports whether it could read them all. Its
// faults quote no value, since it does not know which are secrets.
func (l *loader) gather(file string, environ, overrides []string) (whole bool) {
	if file != "" {
		l.gatherFile(file)
	}
	for _, variable := range environ {
		name, text, _ := strings.Cut(variable, "=")
		if rest, ok := strings.CutPrefix(name, envPrefix); ok && !notSettings.MatchString(name) {
			key := strings.ToLower(strings.ReplaceAll(rest, "_", "."))
			l.inputs[key] = input{strings.TrimSpace(text), fromEnvironment, "the variable " + name}
		}
	}
	for i, override := range overrides {
		key, text, ok := strings.Cut(override, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			l.fault("", fmt.Sprintf("override number %d is not a setting; write it as key=value", i+1))
			continue
		}
		l.inputs[key] = input{strings.TrimSpace(text), fromOverride, "an override"}
	}
	return len(l.faults) == 0
}

func (l *loader) gatherFile(file string) {
	pairs, err := readFile(file)
	if err != nil {
		l.fault("", err.Error())
		return
	}
	if pairs.Len() == 0 {
		l.warnf("%s holds no settings", file)
	}
	var last *setting
	for _, key := range pairs.Keys() {
		// A secret that has slipped onto the next line would be named as an unknown key.
		if last != nil && last.secret && !strings.Contains(key, ".") && brokerSettings[key] == nil {
			l.warnf("the line after %s in %s is no setting, and is ignored; a value belongs on the line of its key", last.broker, file)
			continue
		}
		text, _ := pairs.Get(key)
		l.inputs[key], last = input{strings.TrimSpace(text), fromFile, file}, brokerSettings[key]
	}
}

func readFile(file string) (*properties.Properties, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	// The parser would end a continued line at the LF of a CRLF.
	data = []byte(strings.ReplaceAll(string(data), "\r\n", "\n"))

	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes(data)
	if err != nil {
		// The parser's message quotes the text at fault, which may be a secret.
		var line int
		_, _ = fmt.Sscanf(err.Error(), "properties: Line %d", &line)
		return nil, fmt.Errorf(`%s cannot be read near line %d; write each setting as key=value, and a backslash as \\`, file, line)
	}
	return parsed, nil
}

func envName(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}
