package cli

import (
	"strings"
	"testing"
)

func TestMistakesAboutACLsUsersAndQuotasAreNamedBeforeAnyBrokerIsAsked(t *testing.T) {
	for line, advice := range map[string]string{
		"acl add --producer -t a":                         "name a principal",
		"acl add User: --producer -t a":                   "name a principal",
		"acl add system:till --deny -o read -t a":         `write "User:system:till"`,
		"acl add billing -t a":                            "say what for",
		"acl add billing --consumer":                      "name a resource",
		"acl add billing --producer -g a":                 "--group is no part of that role",
		"acl add billing --producer --deny -t a":          "--deny takes --operation",
		"acl add billing -o write -g a":                   `--group has no operation "write"; it has all, read,`,
		"acl add billing -o any -t a":                     "has no operation",
		"acl add billing -o read -t logs-*":               `--topic "logs-" --prefixed`,
		"acl add billing -o read -t a/b":                  "only ASCII letters",
		"acl add billing -o read --group=":                "must not be empty",
		"acl add billing -o read -t a --host till":        "brokers do not look names up",
		"acl remove billing":                              "or give --all",
		"acl remove billing --all -t a":                   "takes no flag that picks some",
		"user create":                                     "name a user",
		"user create billing hunter2":                     "never an argument",
		"user create billing --password=hunter2":          "never an argument",
		"user create User:billing":                        "as it will log in",
		"user create billing --iterations 100":            "from 4096 to 16384",
		"user set-password billing --mechanism plain":     "sasl.jaas.config",
		"user passwd billing":                             "firn user set-password",
		"quota set billing":                               "name a user with --user",
		"quota set --produce 1MiB":                        "say whose quota",
		"quota set -u billing":                            "give a limit",
		"quota set -u billing --produce 10":               "needs a unit",
		"quota set -u billing --consume 0":                "above 0",
		"quota set -u billing --cold-read unlimited":      "'default' to remove",
		"quota set -u * --produce 1MiB":                   "write --default-user",
		"quota set -u User:* --produce 1MiB":              "write --default-user",
		"quota delete -u User: --client-id a":             "--user is empty",
		"quota delete --client-id a --default-client-id":  "either --client-id or --default-client-id",
		"quota delete --user= --client-id the-rest-of-it": "--user is empty",
	} {
		var stdout, stderr strings.Builder
		code := run(t.Context(), append(strings.Fields(line), "-b", "127.0.0.1:port"), nil, &stdout, &stderr)
		if said := stderr.String(); code != exitUsage || !strings.Contains(said, advice) || strings.Contains(said, "hunter2") {
			t.Errorf("firn %s: exit %d, %q; want %q", line, code, said, advice)
		}
	}
}

func TestAPrincipalWithoutATypeIsAUser(t *testing.T) {
	for typed, want := range map[string]string{
		"billing": "User:billing", "user: billing": "User:billing", "*": "User:*", "Group:ops": "Group:ops", "CN=a:b,O=c": "User:CN=a:b,O=c",
	} {
		if got := principals([]string{typed}); got[0] != want {
			t.Errorf("%q is %q, want %q", typed, got, want)
		}
	}
}

func TestAPasswordIsReadAsItWasMeantOrRefusedUnshown(t *testing.T) {
	for text, fault := range map[string]string{
		"pass wörd": "", "pass wörd\n": "", "\ufeffpass wörd\r\n\r\n": "",
		"\n": "is empty", "pass\nwörd\n": "more than one line", "pass wörd \n": "ends with a space", "pass\x1bwörd": "control character",
		"\xff\xfep\x00": "not UTF-8", strings.Repeat("wörd", 1000): "more than 1024 bytes",
	} {
		switch got, err := readPassword(strings.NewReader(text), "a file"); {
		case fault == "" && got != "pass wörd":
			t.Errorf("%q is read as %q: %v", text, got, err)
		case fault != "" && (err == nil || !strings.Contains(err.Error(), fault) || strings.Contains(err.Error(), "wörd")):
			t.Errorf("%q: got %v, want %q", text, err, fault)
		}
	}
}
