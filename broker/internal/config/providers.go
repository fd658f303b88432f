package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	providersKey    = "config.providers"
	providerPackage = "org.apache.kafka.common.config.provider."
	// maxProvidedBytes bounds a file that a provider reads.
	maxProvidedBytes = 1 << 20
)

// placeholder matches ${provider:name} and ${provider:path:name}.
var placeholder = regexp.MustCompile(`\$\{([\w.-]+):(?:([^}]*?):)?([^}]*)\}`)

// shellVariable matches a value that a shell was to fill in. Anyone could guess it.
var shellVariable = regexp.MustCompile(`^\$\{\w+\}$`)

// A provider returns the text that a placeholder stands for.
type provider func(path, name string) (string, error)

// providerClasses holds Kafka's own providers, by the name that implies each.
var providerClasses = map[string]string{
	"file":      providerPackage + "FileConfigProvider",
	"directory": providerPackage + "DirectoryConfigProvider",
	"env":       providerPackage + "EnvVarConfigProvider",
}

// isProviderKey reports whether a key sets up one of the providers.
func (l *loader) isProviderKey(key string) bool {
	return slices.ContainsFunc(split(l.inputs[providersKey].text), func(name string) bool {
		rest, ok := strings.CutPrefix(key, providersKey+"."+name+".")
		return ok && slices.Contains([]string{"class", "param.allowed.paths", "param.allowlist.pattern"}, rest)
	})
}

// fillIn replaces the placeholders in every value. What a provider returns is not
// searched for more. Kafka leaves in place one that it cannot fill, which makes
// it the password; here it is marked, and stays so that its key does not look unset.
func (l *loader) fillIn(environ []string) {
	for _, key := range slices.Sorted(maps.Keys(l.inputs)) {
		in := l.inputs[key]
		if strings.HasPrefix(key, providersKey) || !placeholder.MatchString(in.text) {
			continue
		}
		in.template = in.text
		in.text = strings.TrimSpace(placeholder.ReplaceAllStringFunc(in.text, func(found string) string {
			text, err := l.provide(placeholder.FindStringSubmatch(found), environ)
			in.unfilled = cmp.Or(in.unfilled, err)
			return text
		}))
		if in.unfilled != nil {
			in.text = in.template
		}
		l.inputs[key] = in
	}
}

// asWritten returns a setting's input. Where there are no providers, what looks like a
// placeholder may be the value, and only a protection cannot take that chance.
func (l *loader) asWritten(s *setting) input {
	in := l.inputs[s.broker]
	if in.unfilled != nil && l.inputs[providersKey].text == "" && !s.protects {
		l.warnf("the ${...} in %s counts as part of the value; to have it filled in, name its provider in %s", l.mention(s.broker), providersKey)
		in.unfilled = nil
	}
	return in
}

// provide takes a match of placeholder. Its error ends with what to do.
func (l *loader) provide(match, environ []string) (string, error) {
	p, err := l.provider(match[1], environ)
	if err != nil {
		return "", err
	}
	text, err := p(match[2], match[3])
	// Editors and echo end a file with a line break that is no part of the secret.
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = errors.New("it is empty; give it a value, or remove the setting")
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot be filled in: %w", match[0], err)
	}
	return text, nil
}

func (l *loader) provider(name string, environ []string) (provider, error) {
	if names := split(l.inputs[providersKey].text); !slices.Contains(names, name) {
		// The name is shown only if it cannot be a piece of a password.
		if providerClasses[name] == "" {
			return nil, errors.New("it has a ${...} whose provider is not in " + providersKey + "; add the provider there, or correct its name")
		}
		return nil, fmt.Errorf("${%s:...} would be taken for the value; write %s=%s", name, providersKey, strings.Join(append(names, name), ","))
	}
	prefix := providersKey + "." + name + "."
	allowed := split(l.inputs[prefix+"param.allowed.paths"].text)
	switch cmp.Or(l.inputs[prefix+"class"].text, providerClasses[name]) {
	case providerClasses["file"]:
		return confined(allowed, fromProperties), nil
	case providerClasses["directory"]:
		return confined(allowed, fromDirectory), nil
	case providerClasses["env"]:
		pattern, err := regexp.Compile("^(?:" + cmp.Or(l.inputs[prefix+"param.allowlist.pattern"].text, ".*") + ")$")
		if err != nil {
			return nil, fmt.Errorf("%sparam.allowlist.pattern is no regular expression: %w; correct it", prefix, err)
		}
		return fromVariables(environ, pattern), nil
	}
	return nil, fmt.Errorf("its provider is none of Kafka's own three, and Firn runs no plugins; write %sclass=%s, or DirectoryConfigProvider or EnvVarConfigProvider of that package",
		prefix, providerClasses["file"])
}

// confined keeps a provider of files to the allowed paths, if there are any.
func confined(allowed []string, p provider) provider {
	return func(path, name string) (string, error) {
		switch {
		case path == "" || name == "":
			return "", errors.New("it needs a path and a name; write it as ${provider:/path:name}")
		case len(allowed) > 0 && !slices.ContainsFunc(allowed, func(dir string) bool { return within(path, dir) }):
			return "", errors.New("the path is not among the provider's param.allowed.paths; add it there")
		}
		return p(path, name)
	}
}

func fromProperties(file, key string) (string, error) {
	if err := checkProvided(file); err != nil {
		return "", err
	}
	pairs, err := ReadProperties(file)
	if err != nil {
		return "", err
	}
	text, ok := pairs.Get(key)
	if !ok {
		return "", fmt.Errorf("the file has no such key; add a line %s=... to it", key)
	}
	return text, nil
}

func fromDirectory(dir, name string) (string, error) {
	if name != filepath.Base(name) {
		return "", errors.New("the name must be that of a file in the directory; write it as ${provider:/directory:file}")
	}
	file := filepath.Join(dir, name)
	if err := checkProvided(file); err != nil {
		return "", err
	}
	return readText(file)
}

// checkProvided refuses a pipe or a device, which could block the start or have no end.
func checkProvided(file string) error {
	info, err := os.Stat(file)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxProvidedBytes) {
		return fmt.Errorf("%s is not a regular file of at most 1 MiB; name one that is", file)
	}
	return err
}

func fromVariables(environ []string, allowed *regexp.Regexp) provider {
	return func(path, name string) (string, error) {
		switch {
		case path != "":
			return "", errors.New("a variable has no path; write it as ${provider:NAME}")
		case !allowed.MatchString(name):
			return "", errors.New("the name does not match the provider's param.allowlist.pattern; widen that")
		}
		for _, variable := range slices.Backward(environ) {
			if text, ok := strings.CutPrefix(variable, name+"="); ok {
				return text, nil
			}
		}
		return "", errors.New("there is no such variable; set it")
	}
}
