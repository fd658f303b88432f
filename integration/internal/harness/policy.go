package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Policy is a policy of S3's access control.
type Policy struct {
	Version   string
	Statement []statement
}

type statement struct {
	Effect    string
	Action    []string
	Resource  string
	Condition json.RawMessage `json:",omitempty"`
}

// SamplePolicy returns deploy/bucket-policy.json.
func SamplePolicy(t T) Policy {
	t.Helper()
	root, err := moduleRoot()
	must(t, "find the module", err)
	text, err := os.ReadFile(filepath.Join(root, "deploy", "bucket-policy.json"))
	must(t, "read the policy", err)
	var p Policy
	must(t, "parse the policy", json.Unmarshal(text, &p))
	return p
}

// Actions returns all that the policy allows.
func (p Policy) Actions() (actions []string) {
	for _, s := range p.Statement {
		actions = append(actions, s.Action...)
	}
	return actions
}

// Without returns the policy less one action.
func (p Policy) Without(action string) Policy {
	less := Policy{Version: p.Version}
	for _, s := range p.Statement {
		if s.Action = slices.DeleteFunc(slices.Clone(s.Action), func(a string) bool { return a == action }); len(s.Action) > 0 {
			less.Statement = append(less.Statement, s)
		}
	}
	return less
}

// Under returns the settings and the environment that select the bucket with
// credentials that have a policy for my-bucket, and nothing more.
func (b *Bucket) Under(p Policy) (Settings, []string) {
	b.t.Helper()
	keys, err := b.assume(p)
	must(b.t, "assume a role", err)
	return b.Keyless(),
		[]string{"AWS_ACCESS_KEY_ID=" + keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + keys.SecretAccessKey, "AWS_SESSION_TOKEN=" + keys.SessionToken}
}

// Keyless returns Settings without the keys.
func (b *Bucket) Keyless() Settings {
	return b.Settings().With(Settings{"remote.storage.access.key": "", "remote.storage.secret.key": ""})
}

func (b *Bucket) assume(p Policy) (credentials.Value, error) {
	text, err := json.Marshal(p)
	if err != nil {
		return credentials.Value{}, err
	}
	return credentials.New(&credentials.STSAssumeRole{
		Client: b.Server.http, STSEndpoint: b.Server.URL,
		Options: credentials.STSAssumeRoleOptions{
			AccessKey: AccessKey, SecretKey: SecretKey, Location: Region, Policy: strings.ReplaceAll(string(text), "my-bucket", b.Name),
		},
	}).GetWithContext(nil)
}

// Admin returns a client that may do anything to the bucket.
func (b *Bucket) Admin() minio.Core { return minio.Core{Client: b.Server.client} }
