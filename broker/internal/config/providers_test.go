package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inProvidedDir moves the test to a directory with files for the providers, and returns it.
func inProvidedDir(t testing.TB) string {
	dir := t.TempDir()
	t.Chdir(dir)
	for name, content := range map[string]string{
		"bare": "hunter2", "echoed": "hunter2\n", "windows": "\ufeffhunter2\r\n", "empty": "\n", "nested": "${env:SECRET}",
		"keys": "# of the console\r\nhttp = hunter2 \r\n", "broken": "http=hunter2\\u", "large": strings.Repeat("x", maxProvidedBytes+1),
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var providedEnviron = []string{
	"SECRET=hunter2", "FIRN_CONFIG_PROVIDERS=file,directory,env,mounted,vault", "FIRN_CONFIG_PROVIDERS_VAULT_CLASS=x.Vault",
	"FIRN_CONFIG_PROVIDERS_MOUNTED_CLASS=" + providerClasses["directory"],
}

func TestProvidersFillInValues(t *testing.T) {
	dir := inProvidedDir(t)
	for text, want := range map[string]string{
		"${file:keys:http}": "hunter2", "${env:SECRET}": "hunter2", "${mounted:" + dir + ":bare}": "hunter2",
		"${directory:.:echoed}": "hunter2", "${directory:.:windows}": "hunter2", "${directory:.:nested}": "${env:SECRET}",
		"a ${env:SECRET}$${directory:.:echoed}}": "a hunter2$hunter2}", "a${b}": "a${b}",
	} {
		b, err := Load("", providedEnviron, []string{"http.password=" + text, "config.providers.mounted.param.allowed.paths=/elsewhere," + filepath.Dir(dir)})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, b.HTTP.Password, want)
		notWarned(t, b, "config.providers")
	}
}

func TestEverySecretCanComeFromAFile(t *testing.T) {
	inProvidedDir(t)
	for _, name := range slices.Sorted(maps.Keys(brokerSettings)) {
		s := brokerSettings[name]
		for _, key := range append(s.keysFor("PLAINTEXT"), name) {
			if l := newLoader(); s.secret {
				l.gather("", providedEnviron, []string{key + "=${directory:.:echoed}"})
				l.parse()
				equal(t, fmt.Sprintln(key, append(l.faults, l.doubts...), l.secret(key), l.isSet(key), l.static[key]), key+" [] hunter2 true \n")
			}
		}
	}
}

func TestAPlaceholderIsNeverTakenForTheValue(t *testing.T) {
	inProvidedDir(t)
	for settings, want := range map[string]string{
		"http.password=${file:keys:http} config.providers=": "write config.providers=file",
		"http.password=${hunter2:x}":                        "provider is not in config.providers",
		"http.password=${vault:a:b}":                        "runs no plugins",
		"http.password=${file:absent:http}":                 "absent",
		"http.password=${file:keys:other}":                  "no such key",
		"http.password=${file:keys}":                        "a path and a name",
		"http.password=${file:broken:http}":                 "near line 1",
		"http.password=${directory:.:empty}":                "empty",
		"http.password=${directory:.:large}":                "at most 1 MiB",
		"http.password=${directory:.:.}":                    "not a regular file",
		"http.password=${directory:sub:../bare}":            "a file in the directory",
		"http.password=${env:ABSENT}":                       "no such variable",
		"http.password=${env:path:SECRET}":                  "no path",
		"log.dirs=${SECRET}":                                "names no provider",
		"node.id=${env:SECRET}":                             `"${env:SECRET}" cannot be used`,

		"http.password=${file:/run/secrets/../keys:http} config.providers.file.param.allowed.paths=/run/secrets": "allowed.paths",
		"http.password=${env:SECRET} config.providers.env.param.allowlist.pattern=SEC":                           "allowlist.pattern",
	} {
		_, faults := Review("", providedEnviron, strings.Fields(settings))
		if len(faults) != 1 || !strings.Contains(faults[0].Message, want) || strings.Contains(faults[0].Message, "hunter2") {
			t.Errorf("%s: got %q, want one with %q", settings, faults, want)
		}
	}
}

func TestASecretsOtherLinesAreNotShown(t *testing.T) {
	for _, content := range []string{
		"http.password=\nhunter2.0\n",
		"listener.name.in.plain.sasl.jaas.config=" + plainModule + "\n  user_hunter2=hunter2;\n",
		"ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nhunter2\nhunter2+/=\n-----END PRIVATE KEY-----\n",
	} {
		b, faults := Review(writeFile(t, content), nil, nil)
		warned(t, b, "the line after")
		if shown := fmt.Sprint(b.Warnings, faults); strings.Contains(shown, "hunter2") {
			t.Errorf("the secret shows in %s", shown)
		}
	}
}

func TestAStrayBackslashNeitherShowsASecretNorDropsAProtection(t *testing.T) {
	for _, content := range []string{
		"broker.rack=a\\\nhttp.password = hunter2\n",
		"ssl.keystore.key=-----BEGIN PRIVATE KEY----- \\\n hunter2 \\\n -----END PRIVATE KEY----- \\\nlistener.name.ssl.ssl.client.auth=required" + byScram,
		"num.io.threads=8\\" + withACLs,
	} {
		_, err := Load(writeFile(t, content), nil, nil)
		if err == nil || !strings.Contains(err.Error(), "takes in the line of") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

// Only the provider of variables is on, so that no input opens a file.
func FuzzPrefixesAndPlaceholders(f *testing.F) {
	f.Add("listener.name.IN.scram_sha_512.sasl.jaas.config", "a${env:SECRET}b")
	f.Add("listener.name..in.connections.max.reauth.ms", "${env:SECRET}")
	f.Add("listener.name.", "${env:${env::}}")
	f.Fuzz(func(t *testing.T, key, text string) {
		l := newLoader()
		l.gather("", []string{"SECRET=hunter2"}, append([]string{key + "=" + text, "config.providers=env", "config.providers.env.class="}, scramOn("IN")...))
		l.parse()
		if shown := fmt.Sprint(l.Warnings, l.faults, l.doubts); strings.Contains(shown, "hunter2") && !strings.Contains(key+text, "hunter2") {
			t.Errorf("what was provided shows in %s", shown)
		}
	})
}
