package certs

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

const password = "pässword of a test"

// A family is a chain of three, of which the middle expires first.
type family struct{ root, middle, leaf *issued }

func newFamily(t testing.TB) (f family) {
	f.root = issue(t, nil, "root", 3*time.Hour)
	f.middle = issue(t, f.root, "middle", time.Hour)
	f.leaf = issue(t, f.middle, "broker", 2*time.Hour)
	return f
}

// expectWorks has cfg, which holds the leaf and trusts the root, shake hands with itself.
func (f family) expectWorks(t *testing.T, name string, cfg Config) {
	t.Helper()
	if cfg.ClientAuth = Required; cfg.TrustStore.Location == "" && cfg.TrustCertificates == "" {
		cfg.TrustCertificates = f.root.certPEM()
	}
	s, err := OpenServer(cfg, nil)
	if err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	state, err := shake(s.Server(), s.Client(), "localhost")
	if principal, _ := s.Principal(state); err != nil || principal != "User:CN=broker" || !s.Stats().Expires.Equal(f.middle.cert.NotAfter) {
		t.Errorf("%s: the client is %q, the chain expires at %v, and the error is %v", name, principal, s.Stats().Expires, err)
	}
}

func (f family) writeTo(t *testing.T, dir string) {
	for name, content := range map[string]string{"key.pem": f.leaf.keyPEM(), "chain.pem": f.leaf.certPEM() + f.middle.certPEM(), "root.pem": f.root.certPEM()} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func TestPEMIsReadHoweverItWasSavedOrPasted(t *testing.T) {
	f := newFamily(t)
	key, chain := f.leaf.keyPEM(), f.leaf.certPEM()+f.middle.certPEM()
	for name, r := range map[string]*strings.Replacer{
		"as it is":               strings.NewReplacer(),
		"by Windows":             strings.NewReplacer("\n", "\r\n", "-----BEGIN", "\ufeff-----BEGIN"),
		"with continued lines":   strings.NewReplacer("\n", " "),
		"on one line":            strings.NewReplacer("\n", ""),
		"with line ends spelled": strings.NewReplacer("\n", `\n`),
		"with remarks":           strings.NewReplacer("-----BEGIN", "Bag Attributes\n    localKeyID: 01\n  -----BEGIN"),
	} {
		f.expectWorks(t, name, Config{Key: r.Replace(key), CertificateChain: r.Replace(chain), TrustCertificates: r.Replace(f.root.certPEM())})
		f.expectWorks(t, name, Config{KeyStore: Store{Location: file(t, r.Replace(key+chain))}, TrustStore: Store{Location: file(t, r.Replace(f.root.certPEM()))}})
	}
	stranger := issue(t, nil, "stranger", time.Minute)
	f.expectWorks(t, "in any order", Config{KeyStore: Store{Location: file(t, stranger.certPEM()+f.root.certPEM()+f.middle.certPEM()+key+f.leaf.certPEM())}})
	f.expectWorks(t, "a root in DER", Config{Key: key, CertificateChain: chain, TrustStore: Store{Location: file(t, string(f.root.cert.Raw))}})
}

func TestStoresAsOpenSSLWritesThem(t *testing.T) {
	f, dir := newFamily(t), t.TempDir()
	openssl := tool(t, "openssl", dir)
	f.writeTo(t, dir)
	for _, command := range []string{"ec", "pkcs8 -topk8 -v2 aes-256-cbc", "pkcs8 -topk8 -v2 des3", "pkcs8 -topk8 -v1 PBE-SHA1-3DES"} {
		key := openssl(append(strings.Fields(command), "-in", "key.pem", "-passout", "pass:"+password)...)
		cfg := Config{Key: key, CertificateChain: f.leaf.certPEM() + f.middle.certPEM(), KeyPassword: password}
		f.expectWorks(t, command, cfg)
		cfg.KeyPassword = "another"
		if _, err := OpenServer(cfg, nil); command != "ec" && !strings.Contains(fmt.Sprint(err), "ssl.key.password does not open") {
			t.Errorf("%s, with a wrong password: %v", command, err)
		}
	}
	for _, flags := range []string{"", "-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1"} {
		openssl(append(strings.Fields("pkcs12 -export -inkey key.pem -in chain.pem -certfile root.pem -out both.p12 "+flags), "-passout", "pass:"+password)...)
		store := Store{filepath.Join(dir, "both.p12"), password}
		f.expectWorks(t, "pkcs12 "+flags, Config{KeyStore: store})
	}
	openssl("pkcs12", "-export", "-nokeys", "-in", "root.pem", "-out", "trust.p12", "-passout", "pass:"+password)
	if _, err := OpenClient(Config{TrustStore: Store{filepath.Join(dir, "trust.p12"), password}}, nil); !strings.Contains(fmt.Sprint(err), "not marked as trusted; write it again with keytool, or as PEM") {
		t.Errorf("a store in which Java too would find nothing to trust: %v", err)
	}
}

func TestStoresAsKeytoolWritesThem(t *testing.T) {
	const password = "keytool takes only ASCII"
	f, dir := newFamily(t), t.TempDir()
	keytool := tool(t, "keytool", dir)
	f.writeTo(t, dir)
	source, err := pkcs12.Modern2023.Encode(f.leaf.key, f.leaf.cert, []*x509.Certificate{f.middle.cert, f.root.cert}, password)
	must(t, err)
	for _, store := range []string{"keys.p12", "trust.p12"} {
		keytool("-importcert", "-noprompt", "-alias", "root", "-file", "root.pem", "-keystore", store, "-storepass", password)
	}
	for store, kind := range map[string]string{"keys.p12": "PKCS12", "keys.jks": "JKS"} {
		keytool("-importkeystore", "-srckeystore", file(t, string(source)), "-srcstorepass", password, "-destkeystore", store, "-deststoretype", kind, "-deststorepass", password)
	}
	store := func(name string) Store { return Store{filepath.Join(dir, name), password} }
	f.expectWorks(t, "two stores", Config{KeyStore: store("keys.p12"), TrustStore: store("trust.p12")})
	f.expectWorks(t, "one for both", Config{KeyStore: store("keys.p12"), TrustStore: store("keys.p12")})
	expectTrust(t, store("keys.p12"), f.leaf, f.root)
	if _, err := OpenServer(Config{KeyStore: store("keys.jks")}, nil); !strings.Contains(fmt.Sprint(err), "keytool -importkeystore") {
		t.Errorf("JKS: %v", err)
	}
}

func expectTrust(t *testing.T, store Store, want ...*issued) {
	t.Helper()
	s, err := OpenClient(Config{TrustStore: store}, nil)
	must(t, err)
	pool := x509.NewCertPool()
	for _, i := range want {
		pool.AddCert(i.cert)
	}
	if !s.Client().RootCAs.Equal(pool) {
		t.Errorf("the store does not trust exactly those %d certificates", len(want))
	}
}

func TestAKeyStoreDoesNotTrustTheIssuersOfItsKey(t *testing.T) {
	f := newFamily(t)
	store := func(others ...*x509.Certificate) Store {
		content, err := pkcs12.Modern2023.Encode(f.leaf.key, f.leaf.cert, others, password)
		must(t, err)
		return Store{file(t, string(content)), password}
	}
	expectTrust(t, store(f.middle.cert, f.root.cert), f.leaf)
	expectTrust(t, store(f.middle.cert, f.root.cert, f.root.cert), f.leaf, f.root)
}

func TestEachFaultNamesItsSettingAndNoSecret(t *testing.T) {
	f := newFamily(t)
	key, cert := f.leaf.keyPEM(), f.leaf.certPEM()
	sealed, err := pkcs8.MarshalPrivateKey(f.leaf.key, []byte(password), nil)
	must(t, err)
	p12, err := pkcs12.Modern2023.Encode(f.leaf.key, f.leaf.cert, nil, password)
	must(t, err)
	stored := func(content string) Config { return Config{KeyStore: Store{file(t, content), password}} }
	with := func(c Config) Config { c.Key, c.CertificateChain = key, cert; return c }
	for want, cfg := range map[string]Config{
		"set ssl.keystore.location":           {},
		"no such file":                        {KeyStore: Store{Location: filepath.Join(t.TempDir(), "absent")}},
		"it is empty":                         stored(""),
		"larger than 4 MiB":                   stored(strings.Repeat(" ", maxFileBytes+1)),
		"neither PEM nor PKCS#12":             stored("words"),
		"has no END line":                     stored(key + cert + cert[:200]),
		"not in base64":                       stored(strings.Replace(key, "\n", "\n!", 1) + cert),
		"it has 0 private keys":               stored(cert),
		"it has 2 private keys":               stored(key + key + cert),
		"it has no certificate":               stored(key),
		"no certificate that belongs":         stored(key + f.root.certPEM()),
		"set ssl.key.password":                stored(encode("ENCRYPTED PRIVATE KEY", sealed) + cert),
		"OpenSSL's old way":                   stored(strings.Replace(key, "\n", "\nDEK-Info: AES-128-CBC,00\n", 1) + cert),
		"ssl.keystore.password does not open": {KeyStore: Store{file(t, string(p12)), password + "2"}},
		"write it again":                      stored(string(p12[:len(p12)/2])),
		"both ssl.keystore.location":          with(stored(key + cert)),
		"both ssl.truststore.location":        with(Config{TrustCertificates: cert, TrustStore: Store{Location: file(t, cert)}}),
		"ssl.truststore.certificates: it has": with(Config{TrustCertificates: "words"}),
		"no authority is trusted":             with(Config{ClientAuth: Requested}),
		"only obsolete versions":              with(Config{Protocols: []string{"TLSv1.1"}}),
		`names "SSLv3"`:                       with(Config{Protocols: []string{"SSLv3"}}),
		"unknown or unsound":                  with(Config{CipherSuites: []string{"TLS_RSA_WITH_RC4_128_SHA"}}),
		"no suite of TLS 1.2":                 with(Config{CipherSuites: []string{"TLS_AES_128_GCM_SHA256"}, Protocols: []string{" tlsv1.2"}}),
		"ssl.principal.mapping.rules":         with(Config{MappingRules: "RULE:x"}),
	} {
		_, err := OpenServer(cfg, nil)
		if said := fmt.Sprint(err, cfg, &cfg); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(said, password) || strings.Contains(said, key[40:80]) {
			t.Errorf("want %q, got %s", want, said)
		}
	}
}

// Whatever a store holds, the outcome is an error or a key with its own certificate.
func FuzzStores(f *testing.F) {
	family := newFamily(f)
	p12, err := pkcs12.Passwordless.Encode(family.leaf.key, family.leaf.cert, []*x509.Certificate{family.middle.cert}, "")
	must(f, err)
	f.Add(p12)
	f.Add([]byte(family.leaf.keyPEM() + family.leaf.certPEM() + family.middle.certPEM()))
	f.Fuzz(func(t *testing.T, content []byte) {
		if pool, err := (Config{}).parseTrustStore(content); err == nil && pool.Equal(x509.NewCertPool()) {
			t.Error("a trust store is taken, and trusts nobody")
		}
		if id, err := (Config{}).parseKeyStore(content); err == nil && !slices.Equal(id.Certificate.Certificate[0], id.Leaf.Raw) {
			t.Error("a chain does not begin with its leaf")
		}
	})
}

func FuzzTripleDESKeys(f *testing.F) {
	f.Add([]byte("\x30\x0d\x04\x08saltsalt\x02\x01\x02"), []byte("sixteen bytes..."))
	f.Add([]byte("\x30\x05\x04\x00\x02\x01\xff"), []byte("odd"))
	f.Fuzz(func(t *testing.T, parameters, sealed []byte) {
		if key, err := decryptTripleDES(parameters, sealed, password); err == nil {
			t.Errorf("noise decrypts to %T", key)
		}
	})
}
