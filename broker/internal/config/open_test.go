package config

import (
	"fmt"
	"strings"
	"testing"
)

// Each case is a line of a file, and a part of what is said about it.
func TestFaultsInSecurityStopOnlyABrokerThatHasSome(t *testing.T) {
	inSecretsDir(t)
	for line, want := range map[string]string{
		"super.users=admin":                                    "super.users",
		"allow.everyone.if.no.acl.found=yes":                   "allow.everyone.if.no.acl.found",
		"quota.window.num=0":                                   "quota.window.num",
		"ssl.keystore.type=BCFKS":                              "ssl.keystore.type",
		`ssl.client.auth="required"`:                           "ssl.client.auth",
		"ssl.client.aut=required":                              "ssl.client.aut",
		"sasl.mechanism.inter.broker.protocol=AWS_MSK_IAM":     "sasl.mechanism.inter.broker.protocol",
		"sasl.oauthbearer.jwks.endpoint.url=https://hunter2@h": "sasl.oauthbearer.jwks.endpoint.url",
		"ssl.key.password=${file:absent:key}":                  "ssl.key.password",
		"listener.name.http.connections.max.reauth.ms=soon":    "listener.name.http.connections.max.reauth.ms",
		"ssl.keystore.type=JKS\\\nssl.key.password=hunter2":    "takes in the line of ssl.key.password",
	} {
		t.Run(line, func(t *testing.T) {
			b, err := Load(writeFile(t, line), nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			warned(t, b, want)
			if shown := fmt.Sprint(b.Warnings, b.static); strings.Contains(shown, "hunter2") {
				t.Errorf("a secret shows in %s", shown)
			}
			for _, security := range []string{withACLs, onSSL, byScram, withKeys + "\nhttp.tls.enable=true"} {
				if _, err := Load(writeFile(t, line+security), nil, nil); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("with %q: got %v", security, err)
				}
			}
		})
	}
}

func TestKeysThatAskForNoProtectionNeverStopTheStart(t *testing.T) {
	warned(t, load(t, "security.inter.broker.protocl=PLAINTEXT"), "security.inter.broker.protocl")
	notWarned(t, load(t, "security.inter.broker.protocol="), "security.inter.broker.protocol")
}

func TestWithoutProvidersAPlaceholderStandsUnlessItGuardsTheBroker(t *testing.T) {
	b := load(t, "broker.rack=${env:RACK}", "remote.storage.url=s3://bucket", "remote.storage.access.key=id", "remote.storage.secret.key=a${hunter2:b}")
	equal(t, []string{b.Rack, b.Store.SecretKey}, []string{"${env:RACK}", "a${hunter2:b}"})
	warned(t, b, "broker.rack", providersKey)
	warned(t, b, "remote.storage.secret.key", providersKey)
	notWarned(t, b, "hunter2")

	for _, line := range []string{
		"http.password=${env:P}", "http.password=${P}", "sasl.scram.initial.password=${env:P}", "sasl.scram.initial.password=${P}",
		"create.topic.policy.class.name=${env:P}", "zookeeper.connect=${env:P}",
	} {
		key, _, _ := strings.Cut(line, "=")
		if _, faults := Review("", nil, []string{line}); len(faults) != 1 || faults[0].Key != key || strings.Contains(faults[0].Message, "of no use") {
			t.Errorf("%s: got %q", line, faults)
		}
	}
}
