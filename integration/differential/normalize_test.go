package differential

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// incidentals are the fields whose values two clusters of Kafka would not share
// either. Each keeps of the value what they would.
var incidentals = []struct {
	path *regexp.Regexp
	keep func(value string) string
}{
	{regexp.MustCompile(`\.ErrorMessage$`), func(string) string { return "" }},
	{regexp.MustCompile(`\.Documentation$`), func(v string) string { return reduce(v, v != null, "a text") }},
	{regexp.MustCompile(`^\.ControllerID$`), aBroker},
	{regexp.MustCompile(`\.(Total|Usable)Bytes$`), func(v string) string { return reduce(v, number(v) >= 0, "a number") }},
	{regexp.MustCompile(`\.(LogAppendTime|(Start|Last)?Timestamp)$`), func(v string) string { return reduce(v, isClock(number(v)), "now") }},

	{regexp.MustCompile(`\[recoded-gzip\].*\.Size$`), func(string) string { return "" }}, // by two compressors

	// Brokers place these topics at random.
	{regexp.MustCompile(`\[` + placedFreely + `.*\.Leader(ID)?$`), aBroker},
	{regexp.MustCompile(`\[` + placedFreely + `.*\.(Replicas|ISR)$`), func(v string) string { return strconv.Itoa(len(strings.Fields(v))) }},
	// Only DescribeConfigs 0 has this field, and Kafka no longer has that.
	{regexp.MustCompile(`\.IsDefault$`), func(string) string { return "" }},
	// It took each cluster its own number of elections to put this one in place.
	{regexp.MustCompile(`\[` + offsetsTopic + `\].*\.LeaderEpoch$`), func(string) string { return "" }},
}

func normalize(answer *node) {
	answer.walk("", func(path string, n *node) {
		for _, field := range incidentals {
			if n.parts == nil && field.path.MatchString(path) {
				n.value = field.keep(n.value)
			}
		}
	})
	answer.regroup()
}

// dropUnreachedAborts leaves a fetch the aborted transactions that a consumer would look
// up. Kafka may list some that begin after the last whole batch.
func dropUnreachedAborts(resp kmsg.Response) {
	fetched, ok := resp.(*kmsg.FetchResponse)
	for i := 0; ok && i < len(fetched.Topics); i++ {
		for j, p := range fetched.Topics[i].Partitions {
			batches, _ := harness.SplitBatches(p.RecordBatches)
			fetched.Topics[i].Partitions[j].AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
				return len(batches) == 0 || a.FirstOffset >= batches[len(batches)-1].End()
			})
		}
	}
}

// regroup undoes what a broker is free to choose in a list: to name a topic once
// or before each run of its partitions, to name one that has none, and to say
// the same thing twice.
func (n *node) regroup() {
	items := map[string][]*node{}
	for name, part := range n.parts {
		if plain := strings.TrimRight(name, "'"); strings.HasSuffix(plain, "]") {
			items[plain] = append(items[plain], part)
			delete(n.parts, name)
		} else {
			part.regroup()
		}
	}
	for name, same := range items {
		if strings.HasPrefix(name, "Topics[") && same[0].isHeading() {
			same = mergeHeadings(same)
		}
		for _, item := range same {
			item.regroup()
		}
		slices.SortFunc(same, func(a, b *node) int { return strings.Compare(a.String(), b.String()) })
		for i, item := range slices.CompactFunc(same, func(a, b *node) bool { return a.String() == b.String() }) {
			n.parts[name+strings.Repeat("'", i)] = item
		}
	}
}

// isHeading reports whether a topic says nothing but through its partitions.
func (n *node) isHeading() bool {
	for name := range n.parts {
		if name != "Topic" && name != "TopicID" && !strings.HasPrefix(name, "Partitions[") {
			return false
		}
	}
	return true
}

// mergeHeadings returns one heading with all their partitions, or none if they have none.
func mergeHeadings(headings []*node) (merged []*node) {
	all := &node{parts: map[string]*node{}}
	for _, heading := range headings {
		for name, part := range heading.parts {
			for strings.HasPrefix(name, "Partitions[") {
				if merged = []*node{all}; all.parts[name] == nil {
					break
				}
				name += "'"
			}
			all.parts[name] = part
		}
	}
	return merged
}

func reduce(value string, fits bool, to string) string {
	if fits {
		return to
	}
	return value
}

func aBroker(v string) string { return reduce(v, number(v) >= 1 && number(v) <= brokers, "a broker") }

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

var began = time.Now().UnixMilli()

// isClock reports whether a timestamp may have been read off a clock during the test.
func isClock(millis int64) bool { return began <= millis && millis <= time.Now().UnixMilli() }
