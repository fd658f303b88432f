package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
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
	// template is the text before its placeholders were filled in, if it had any,
	// and unfilled why one of them could not be.
	template string
	unfilled error
}

const envPrefix = "FIRN_"

// fromVariable turns a variable's name into a key as Kafka's image does.
var fromVariable = strings.NewReplacer("___", "-", "__", "_", "_", ".")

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
			l.inputs[strings.ToLower(fromVariable.Replace(rest))] = input{text: strings.TrimSpace(text), layer: fromEnvironment, origin: "the variable " + name}
		}
	}
	for i, override := range overrides {
		key, text, ok := strings.Cut(override, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			l.fault("", fmt.Sprintf("override number %d is not a setting; write it as key=value", i+1))
			continue
		}
		l.inputs[key] = input{text: strings.TrimSpace(text), layer: fromOverride, origin: "an override"}
	}
	l.fillIn(environ)
	l.doubt(l.resolvePrefixes)
	return len(l.faults) == 0
}

func (l *loader) gatherFile(file string) {
	pairs, err := ReadProperties(file)
	if err != nil {
		l.fault("", err.Error())
		return
	}
	if pairs.Len() == 0 {
		l.warnf("%s holds no settings", file)
	}
	var last string
	for _, key := range pairs.Keys() {
		// A secret that has slipped onto the next line would be named as an unknown key.
		if s := baseOf(last); s != nil && s.secret && !isKnown(key) && (l.inputs[last].text == "" || !strings.Contains(key, ".")) {
			l.warnf(`the line after %s in %s is no setting, and is ignored; a value belongs on the line of its key, or on lines that follow a \`, last, file)
			continue
		}
		text, _ := pairs.Get(key)
		if lost := swallowed(key, text); len(lost) > 0 {
			l.refuseSwallowing(file, key, text, lost)
			continue
		}
		l.inputs[key], last = input{text: strings.TrimSpace(text), layer: fromFile, origin: file}, key
	}
}

func (l *loader) refuseSwallowing(file, key, text string, lost []*setting) {
	refuse := func() {
		l.fault(key, fmt.Sprintf(`%s (set in %s): its value takes in the line of %s; remove the \ at the end of the line before that`, key, file, lost[0].broker))
	}
	if slices.ContainsFunc(append(lost, baseOf(key)), func(s *setting) bool { return s != nil && !s.dormant() }) {
		refuse()
		return
	}
	l.doubt(refuse)
	if baseOf(key) == nil { // Its value is never shown, and a guard may look for it.
		l.inputs[key] = input{text: strings.TrimSpace(text), layer: fromFile, origin: file}
	}
}

// swallowed returns the secrets and the protections whose lines a stray backslash has made
// a part of text. The one would then be shown, and the other off. A login
// module has options of such names, and its parser refuses what follows its end.
func swallowed(key, text string) (lost []*setting) {
	if strings.HasSuffix(key, jaasKey) {
		return nil
	}
	for _, sec := range table {
		for _, s := range sec.settings {
			if _, rest, found := strings.Cut(text, s.broker); (s.secret || s.protects) && found && strings.HasPrefix(strings.TrimSpace(rest), "=") {
				lost = append(lost, brokerSettings[s.broker])
			}
		}
	}
	return lost
}

// readText reads a file as any editor may have saved it. The parser of properties
// would end a continued line at the LF of a CRLF.
func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

// ReadProperties reads a Java properties file. Its errors quote nothing of it.
func ReadProperties(file string) (*properties.Properties, error) {
	content, err := readText(file)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(content))
	if err != nil {
		// The parser's message quotes the text at fault, which may be a secret.
		var line int
		_, _ = fmt.Sscanf(err.Error(), "properties: Line %d", &line)
		return nil, fmt.Errorf(`%s cannot be read near line %d; write each setting as key=value, and a backslash as \\`, file, line)
	}
	return parsed, nil
}

func envName(key string) string {
	return envPrefix + strings.ToUpper(strings.NewReplacer("-", "___", "_", "__", ".", "_").Replace(key))
}
