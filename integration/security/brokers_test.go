package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/firn/firn/integration/internal/harness"
)

func authorizerFor(superUsers string) harness.Settings {
	return harness.Settings{"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": superUsers}
}

func TestThreeBrokersWorkTogetherOverSASLAndTLS(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	c := harness.NewCluster(t, harness.ClusterSpec{Settings: authorizerFor("User:admin").With(harness.Settings{
		"sasl.enabled.mechanisms": "SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
		"sasl.scram.initial.username": "admin", "sasl.scram.initial.password": "admin-secret",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": `org.apache.kafka.common.security.scram.ScramLoginModule required username="admin" password="admin-secret";`,

		"connections.max.reauth.ms": "3000", "offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	})})
	for _, b := range c.Brokers {
		b.Settings = b.Settings.With(ca.Settings(ca.Issue(fmt.Sprint("broker-", b.ID))))
		b.Secure("SASL_SSL")
	}
	c.Use(kgo.DialTLSConfig(ca.TLS(nil)), kgo.SASL(scram.Auth{User: "admin", Pass: "admin-secret"}.AsSha512Mechanism()))
	c.Start()

	everywhere := [][]int32{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}
	ledger, load := c.NewTopicOn("orders", everywhere, harness.SegmentPerBatch()), harness.Load{Batches: 2, Records: 4, Size: 50 << 10}
	ledger.Produce(t, c.Client(), load)
	c.ExpectEqualReplicas("orders")

	// Two of the three leaders must ask the coordinator, and be sent its markers.
	c.NewTopicOn("payments", everywhere)
	journal := &harness.Journal{Topic: "payments"}
	for _, flow := range harness.Flows() {
		x := c.Transactor(journal, "billing-"+string(flow), flow, time.Minute)
		for _, outcome := range []harness.Outcome{harness.Committed, harness.Aborted} {
			harness.Check(t, x.Write(harness.Context(t), 0, 1, 2))
			harness.Check(t, x.End(harness.Context(t), outcome))
		}
	}
	c.VerifyTransactions(journal)

	// The console of one broker has the reports of all.
	harness.Eventually(t, "no broker is silent", func() error {
		_, page := c.Brokers[0].Get("/api/v1/cluster")
		var answer struct{ Brokers []struct{ State string } }
		if err := json.Unmarshal([]byte(page), &answer); err != nil || fmt.Sprint(answer.Brokers) != "[{up} {up} {up}]" {
			return errors.Join(err, errors.New(page))
		}
		return nil
	})

	c.MakeCold("orders")
	c.Brokers[0].Kill()
	etcd := c.Etcd.Client(t) // to spare the wait for the end of its lease
	live, err := etcd.Get(harness.Context(t), c.Settings["etcd.prefix"]+"/live/1")
	harness.Check(t, err)
	for _, key := range live.Kvs {
		_, _ = etcd.Revoke(harness.Context(t), clientv3.LeaseID(key.Lease)) // It may have ended by now.
	}
	c.AwaitISR("orders", 0, 2, 3)
	ledger.Produce(t, c.Client(), load)
	c.Verify(ledger)
	c.Start()
	c.AwaitInSync("orders")
	for _, b := range c.Brokers {
		for _, run := range b.Runs() {
			if log := run.Stderr(); strings.Contains(log, "admin-secret") || strings.Contains(log, "a login failed") {
				t.Errorf("broker %d has logged:\n%s", b.ID, log)
			}
		}
	}
}

func TestAFollowerRenewsItsSessionOnTheSameConnection(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 2, Settings: plainUsers("SASL_PLAINTEXT").With(harness.Settings{
		"connections.max.reauth.ms": "1300", "replica.fetch.wait.max.ms": "50", "inter.broker.listener.name": "SASL_PLAINTEXT",
	})})
	for _, b := range c.Brokers {
		b.Listen("SASL_PLAINTEXT")
	}
	c.Start()
	ledger, leader := c.NewTopicOn("orders", [][]int32{{1, 2}}), c.Brokers[0]
	client := c.Client()
	ledger.Produce(t, client, harness.Load{Batches: 1, Records: 1, Size: 10})

	counts := func() (connections, logins float64) {
		return leader.Metric("firn_connections_total"), leader.Metric("firn_requests_total", `request="SASLAuthenticate"`)
	}
	connectionsBefore, loginsBefore := counts()
	harness.Eventually(t, "there is a login without a connection", func() error {
		if connections, logins := counts(); logins-loginsBefore <= connections-connectionsBefore {
			return fmt.Errorf("%v logins on %v new connections", logins-loginsBefore, connections-connectionsBefore)
		}
		return nil
	})
	ledger.Produce(t, client, harness.Load{Batches: 1, Records: 1, Size: 10})
	c.ExpectEqualReplicas("orders")
}

func TestBrokersKnowEachOtherByCertificateAndSayWhenTheyCannot(t *testing.T) {
	t.Parallel()
	ca, stranger := harness.NewAuthority(t), harness.NewAuthority(t)
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 4, Settings: authorizerFor("User:ANONYMOUS;User:CN=broker").With(harness.Settings{
		"ssl.client.auth": "required", "inter.broker.listener.name": "SSL", "min.insync.replicas": "1",
	})})
	leader, sound, foreign, unlisted := c.Brokers[0], c.Brokers[1], c.Brokers[2], c.Brokers[3]
	for b, settings := range map[*harness.Broker]harness.Settings{
		leader: ca.Settings(ca.Issue("broker")), sound: ca.Settings(ca.Issue("broker")),
		foreign: stranger.Settings(stranger.Issue("broker")), unlisted: ca.Settings(ca.Issue("billing")),
	} {
		b.Settings = b.Settings.With(settings)
		b.Listen("SSL")
	}
	c.Start()
	c.NewTopicOn("orders", [][]int32{{leader.ID, sound.ID}}).Produce(t, c.Client(), harness.Load{Batches: 2, Records: 2, Size: 10})
	c.ExpectEqualReplicas("orders")

	c.NewTopicOn("payments", [][]int32{{leader.ID, foreign.ID, unlisted.ID}})
	awaitLogged(t, foreign, "cannot log in to another broker", "broker=1", "unknown authority")
	awaitLogged(t, leader, "lacks ClusterAction", "User:CN=billing")
}

func TestABrokerWithAWrongPasswordSaysSo(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 2, Settings: plainUsers("SASL_PLAINTEXT").With(harness.Settings{"inter.broker.listener.name": "SASL_PLAINTEXT"})})
	for _, b := range c.Brokers {
		b.Listen("SASL_PLAINTEXT")
	}
	const key = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
	follower := c.Brokers[1]
	follower.Settings[key] = strings.ReplaceAll(follower.Settings[key], "admin-secret", "last-years-secret")
	c.Start()
	c.NewTopicOn("orders", [][]int32{{1, 2}})
	awaitLogged(t, follower, "cannot log in to another broker", "broker=1", "SASL_AUTHENTICATION_FAILED", "sasl.jaas.config")
	awaitLogged(t, c.Brokers[0], "a login failed", "admin")
}

func TestABrokersClientIDAloneEarnsNoExemption(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 1, Settings: plainUsers("SASL_PLAINTEXT").With(
		authorizerFor("User:admin"), harness.Settings{"max.partitions.per.request": "1"})})
	b := c.Brokers[0]
	b.Secure("SASL_PLAINTEXT")
	b.Start()
	wide := &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: 0}, {Partition: 1}}},
	}}
	for user, exempt := range map[string]bool{"admin": true, "reader": false} {
		before := b.Metric("firn_limit_refusals_total", `limit="max.partitions.per.request"`)
		_, err := b.Client(byPlain(user), kgo.ClientID("firn-broker-2")).SeedBrokers()[0].Request(harness.Context(t), wide)
		harness.Check(t, err)
		if refused := b.Metric("firn_limit_refusals_total", `limit="max.partitions.per.request"`) > before; refused == exempt {
			t.Errorf("%s: refused is %v", user, refused)
		}
	}
}
