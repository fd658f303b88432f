package cli

import (
	"strings"
	"testing"
)

func TestTheTopicAndTheBucketComeInEitherOrder(t *testing.T) {
	for line, want := range map[string]string{
		"orders":                         "orders|",
		"orders.v2":                      "orders.v2|",
		"server.properties":              "|server.properties",
		"s3://b/firn":                    "|s3://b/firn",
		".":                              "|.",
		"orders,firn-data":               "orders|firn-data",
		"\torders \r,s3://b":             "orders|s3://b",
		"s3://b,orders":                  "orders|s3://b",
		"server.properties,orders":       "orders|server.properties",
		"user.properties,a.properties":   "user.properties|a.properties",
		"./a.properties,user.properties": "user.properties|./a.properties",
	} {
		if topic, bucket := topicAndBucket(strings.Split(line, ",")); topic+"|"+bucket != want {
			t.Errorf("%q gives %q and %q, want %s", line, topic, bucket, want)
		}
	}
}

func TestMistakesAreNamedBeforeAnyBucketIsRead(t *testing.T) {
	for line, advice := range map[string]string{
		"cat":                               "name a topic",
		"cat ./bucket":                      "name a topic",
		"cat a b c":                         "one topic and one bucket",
		"ls ./a ./b":                        "one topic and one bucket",
		"ls remote.storage.secret.key=x":    "its own --override",
		"cat a remote.storage.secret.key=x": "its own --override",
		"cat a --from 9 --until 3":          "--until lies before --from",
		"cat a --until -3":                  "an offset has no sign",
		"cat a -n 0":                        "--count must be at least 1",
		"cat a --json --show-keys":          "prints all of a record",
		"cat a --isolation-level all":       "write read_committed or read_uncommitted",
		"cat a --bootstrap-server host:1x":  "unknown flag",
	} {
		var stdout, stderr strings.Builder
		code := run(t.Context(), strings.Fields("tier "+line), nil, &stdout, &stderr)
		if code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), advice) || strings.Contains(stderr.String(), "=x") {
			t.Errorf("firn tier %s: exit %d, output %q, errors %q; want advice with %q", line, code, &stdout, &stderr, advice)
		}
	}
}
