package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
)

const (
	scramModule  = "sasl.jaas.config=" + securityPackage + "scram.ScramLoginModule required "
	bearerModule = "sasl.jaas.config=" + securityPackage + "oauthbearer.OAuthBearerLoginModule required "
	scramClient  = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"
	bearerClient = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
)

func loadClient(t *testing.T, content string) (Client, error) {
	file := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadClient(file, []string{"PASSWORD=hush", "FIRN_SECURITY_PROTOCOL=PLAINTEXT"})
}

func TestAClientsFileIsReadAsPeopleSaveIt(t *testing.T) {
	const plain = "bootstrap.servers=a:1, b:2\nclient.id=billing\nssl.truststore.password=\nsecurity.protocol=SASL_SSL\nssl.truststore.location=/ca.pem\n" +
		"sasl.mechanism=SCRAM-SHA-512\n" + scramModule + "\\\n  username=\"admin\" \\\n  password=\"hush\";\n"
	want := Client{
		Servers: []string{"a:1", "b:2"}, ID: "billing",
		TLS:  &certs.Config{TrustStore: certs.Store{Location: "/ca.pem"}, Protocols: []string{"TLSv1.2", "TLSv1.3"}},
		SASL: &sasl.Login{Mechanism: sasl.ScramSHA512, User: "admin", Password: "hush"},
	}
	for name, content := range map[string]string{
		"plain":          plain,
		"Windows":        "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"loose":          strings.NewReplacer("=SASL_SSL", " = sasl_ssl ", "=SCRAM-SHA-512", ": scram-sha-512\t").Replace(plain),
		"provider":       "config.providers=env\n" + strings.Replace(plain, "hush", "${env:PASSWORD}", 1),
		"PLAIN's module": strings.Replace(plain, "scram.Scram", "plain.Plain", 1),
	} {
		got, err := loadClient(t, content)
		if err == nil && len(got.TLS.CipherSuites) == 0 {
			got.TLS.CipherSuites = nil
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v with %#v and %#v: %v", name, got, got.TLS, got.SASL, err)
		}
	}

	if got, err := loadClient(t, "security.protocol=SSL\nssl.endpoint.identification.algorithm=\n"); err != nil || !got.TLS.AnyHost {
		t.Errorf("an empty algorithm gives %#v: %v", got.TLS, err)
	}
}

func TestAClientsTokenSettingsOverrideItsJAASOptions(t *testing.T) {
	got, err := loadClient(t, bearerClient+bearerModule+`clientId="old" clientSecret="hush" scope="all" ssl.truststore.location="/idp.pem";
sasl.login.callback.handler.class=`+securityPackage+`oauthbearer.OAuthBearerLoginCallbackHandler
sasl.oauthbearer.token.endpoint.url=https://login.example/token
sasl.oauthbearer.client.credentials.client.id=billing
sasl.oauthbearer.header.urlencode=TRUE`)
	want := sasl.TokenConfig{
		URL: "https://login.example/token", TLS: certs.Config{TrustStore: certs.Store{Location: "/idp.pem"}},
		ClientID: "billing", ClientSecret: "hush", Scope: "all", URLEncode: true, Extensions: map[string]string{},
	}
	if err != nil || len(got.Warnings) > 0 || !reflect.DeepEqual(got.SASL.Token, want) {
		t.Errorf("got %#v and %q: %v", got.SASL, got.Warnings, err)
	}
}

func TestWhatIsWrongWithAClientsFileIsSaidWithoutItsSecrets(t *testing.T) {
	const login = `username="admin" password="hush";`
	for content, want := range map[string]string{
		"security.protocol=TLS":                                            "security.protocol (set in",
		"security.protocol=SSL\\\nssl.key.password=hush":                   "SASL_SSL",
		"security.protocol=SSL\nssl.truststore.location=~/ca.pem":          "a leading ~",
		"security.protocol=SSL\nssl.engine.factory.class=com.example.Mine": "cannot run",
		"security.protocol=SASL_SSL":                                       "Firn has no Kerberos",
		"security.protocol=SASL_SSL\nsasl.mechanism=SCRAM":                 "SCRAM-SHA-512",
		scramClient:                              "needs a username and a password",
		scramClient + scramModule + "\n" + login: "must end in a backslash",
		scramClient + scramModule + `username="admin" password="${env:NO}";`: "sasl.jaas.config (set in",
		scramClient + bearerModule + login:                                   "needs the login module",
		bearerClient + bearerModule + `unsecuredLoginStringClaim_sub="a";`:   "token.endpoint.url",
		bearerClient + "sasl.login.callback.handler.class=com.example.Mine":  "cannot run that Java code",

		"sasl.mechanism=PLAIN\n" + scramModule + login:        "with security.protocol=PLAINTEXT, firn makes no use of these in",
		"acks=1\nsecurity.protocl=SSL":                        ": acks, security.protocl",
		"security.protocol=SSL\nssl.key.password=\nhush.hush": "has a line that sets nothing",
	} {
		got, err := loadClient(t, content)
		said := strings.Join(got.Warnings, "\n")
		if err != nil {
			said = err.Error()
		}
		if !strings.Contains(said, want) || strings.Contains(said, "hush") || strings.Contains(said, "\n") {
			t.Errorf("%q: got %q, want one line with %q", content, said, want)
		}
	}
}
