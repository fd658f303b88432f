package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/auth/sasl"
)

const (
	toAdminister = "Describe and Alter on the cluster"
	toMove       = toAdminister + ", and for a throttle AlterConfigs on it and on the topics"
	toLimit      = "DescribeConfigs and AlterConfigs on the cluster"
)

// permissions says which ACLs each command needs. A broker that refuses names only
// the kind of resource.
var permissions = map[string]string{
	"topic create":   "Create on the topic or on the cluster",
	"topic list":     "Describe on the topics",
	"topic describe": "Describe and DescribeConfigs on the topic",
	"topic alter":    "Describe on the topic, with AlterConfigs for its settings and Alter for its partitions",
	"topic delete":   "Delete on the topic",

	"produce": "Write on the topic, and Create if it is new",
	"consume": "Read on the topic, and with --group on the group",

	"group list":     "Describe on the groups",
	"group describe": "Describe on the group and on its topics",
	"group reset":    "Read on the group and on its topics",
	"group delete":   "Delete on the group",

	"retention explain": "Describe and DescribeConfigs on the topic",
	"tier status":       "Describe on the cluster, and on any topic that is named",

	"cluster status":    "Describe on the cluster",
	"cluster drain":     toMove,
	"cluster rebalance": toMove,
	"cluster remove":    toAdminister,

	"acl list":          "Describe on the cluster",
	"acl add":           toAdminister,
	"acl remove":        toAdminister,
	"user list":         "Describe on the cluster",
	"user create":       toAdminister,
	"user set-password": toAdminister,
	"user delete":       toAdminister,
	"quota list":        "DescribeConfigs on the cluster",
	"quota set":         toLimit,
	"quota delete":      toLimit,
}

var denials = []*kerr.Error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
}

// denied reports whether the cluster's ACLs have refused a request.
func denied(err error) bool {
	return slices.ContainsFunc(denials, func(code *kerr.Error) bool { return errors.Is(err, code) })
}

// explainDenial rewords the Kafka client's account of a refusal, and adds who was
// refused and what they lack.
func (c *client) explainDenial(err error) error {
	text := err.Error()
	if _, first, ok := strings.Cut(text, " separate shard errors, first: "); ok {
		text = first
	}
	for _, code := range denials {
		kind := strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(code.Message, "_AUTHORIZATION_FAILED"), "_", " "))
		plain := "not authorized for the " + kind
		text = strings.NewReplacer(code.Error(), plain, code.Description, plain).Replace(text)
	}
	if !strings.Contains(text, "not authorized") { // the broker has words of its own
		text = "not authorized: " + text
	}
	return fmt.Errorf("%s\nThe cluster's ACLs refuse this to %s. 'firn %s' needs %s; see 'firn acl list'",
		text, c.access.who(), c.command, permissions[c.command])
}

// who names the principal as far as a client can know it.
func (a *access) who() string {
	switch {
	case a.SASL != nil && a.SASL.Mechanism == sasl.OAuthBearer:
		return "the user that the token names"
	case a.SASL != nil:
		return "User:" + a.SASL.User
	case a.TLS != nil && (a.TLS.KeyStore.Location != "" || a.TLS.Key != ""):
		return "the user that the client certificate names"
	}
	return "User:ANONYMOUS"
}
