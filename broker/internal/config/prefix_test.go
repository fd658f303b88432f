package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const reauthKey = "connections.max.reauth.ms"

func scramOn(names ...string) []string {
	var listeners, protocols []string
	for _, name := range names {
		listeners, protocols = append(listeners, name+"://localhost:0"), append(protocols, name+":SASL_PLAINTEXT")
	}
	return []string{
		"listeners=" + strings.Join(listeners, ","), protocolsKey + "=" + strings.Join(protocols, ","), "sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512",
	}
}

func TestTheLongestPrefixWinsHoweverItIsSpelled(t *testing.T) {
	plainly := strings.NewReplacer("-", "_", ".", "_")
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"IN", "SASL_SSL", "SASL", "A-1", "A.B"}).Draw(t, "listener")
		var environ []string
		overrides, want := scramOn(name, "OTHER"), []time.Duration{0, 0, 0}
		for i, key := range []string{reauthKey, prefixed(name, "", reauthKey), prefixed(name, "SCRAM-SHA-512", reauthKey)} {
			setting := fmt.Sprint("=", i+1)
			switch how := rapid.IntRange(0, 4).Draw(t, key); {
			case how == 0:
				continue
			case how == 1:
				environ = append(environ, envName(key)+setting)
			case how == 2:
				environ = append(environ, envPrefix+strings.ToUpper(plainly.Replace(key))+setting)
			case how == 3 && i > 0:
				overrides = append(overrides, strings.Replace(key, "."+strings.ToLower(name)+".", "."+name+".", 1)+setting)
			default:
				overrides, environ = append(overrides, key+setting), append(environ, envName(key)+"=99")
			}
			for ; i < len(want); i++ {
				want[i], _ = time.ParseDuration(setting[1:] + "ms")
			}
		}
		b, err := Load("", environ, overrides)
		if err != nil {
			t.Fatal(err)
		}
		own, other := b.Listeners[0].MaxReauth, b.Listeners[1].MaxReauth
		if got := []time.Duration{other["SCRAM-SHA-512"], own["SCRAM-SHA-256"], own["SCRAM-SHA-512"]}; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAKeyThatCouldMeanTwoThingsStopsTheStart(t *testing.T) {
	for variables, want := range map[string]string{
		"FIRN_LISTENER_NAME_A_B_CONNECTIONS_MAX_REAUTH_MS=1":                                                     "could mean",
		"FIRN_LISTENER_NAME_C__D_CONNECTIONS_MAX_REAUTH_MS=1 FIRN_LISTENER_NAME_C_D_CONNECTIONS_MAX_REAUTH_MS=2": "another spelling",
	} {
		if _, err := Load("", strings.Fields(variables), scramOn("A_B", "A-B", "C_D")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheControllersSettingsAreIgnored(t *testing.T) {
	b := load(t, append(scramOn("IN", "CONTROLLER"), "listener.name.controller.ssl.client.auth=required")...)
	warned(t, b, "listener.name.controller.ssl.client.auth", "no meaning")
}

func TestAListenersSettingsAreDescribedButNotItsSecrets(t *testing.T) {
	got := map[string]string{}
	for _, e := range load(t, lines(byPlain+plainJAAS+"user_a=hunter2;\nlistener.name.IN.connections.max.reauth.ms=5")...).DescribeBroker() {
		if got[e.Name] = fmt.Sprint(e.Sensitive, e.ReadOnly, len(e.Synonyms)); e.Value != nil {
			got[e.Name] += " " + *e.Value
		}
	}
	equal(t, got["listener.name.in.connections.max.reauth.ms"], "false true 2 5")
	equal(t, got["listener.name.in.plain.sasl.jaas.config"], "true true 1")
}
