package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

// attempt is that of ../login_test.go.
type attempt struct {
	Addr, Protocol            string
	Mechanism, User, Password string
	Bearer                    string `json:"Token"`
	OldHandshake              bool
	Trust                     struct{ CertFile string }
	CertFile, KeyFile         string
}

// logIn makes the attempts that standard input lists, and prints a line for each.
func (s withSarama) logIn(topic string) error {
	var attempts []attempt
	if err := json.NewDecoder(os.Stdin).Decode(&attempts); err != nil {
		return err
	}
	for _, a := range attempts {
		config := s.config()
		config.Metadata.Retry.Max = 0
		if err := a.secure(config); err != nil {
			return err
		}
		said, err := writeAndRead(a.Addr, topic, config)
		if err != nil {
			said = err.Error()
		}
		fmt.Println(strings.ReplaceAll(said, "\n", " "))
	}
	return nil
}

func (a attempt) secure(config *sarama.Config) error {
	login := &config.Net.SASL
	login.Enable, login.Mechanism, login.User, login.Password = a.Mechanism != "", sarama.SASLMechanism(a.Mechanism), a.User, a.Password
	login.TokenProvider = a
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		if a.Mechanism == sarama.SASLTypeSCRAMSHA256 {
			return &scramClient{hash: scram.SHA256}
		}
		return &scramClient{hash: scram.SHA512}
	}
	if a.OldHandshake {
		login.Version, config.ApiVersionsRequest = sarama.SASLHandshakeV0, false
	}
	if !strings.HasSuffix(a.Protocol, "SSL") {
		return nil
	}

	cfg := &tls.Config{RootCAs: x509.NewCertPool()}
	config.Net.TLS.Enable, config.Net.TLS.Config = true, cfg
	authority, err := os.ReadFile(a.Trust.CertFile)
	if cfg.RootCAs.AppendCertsFromPEM(authority); err != nil || a.CertFile == "" {
		return err
	}
	own, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
	cfg.Certificates = []tls.Certificate{own}
	return err
}

func (a attempt) Token() (*sarama.AccessToken, error) {
	return &sarama.AccessToken{Token: a.Bearer}, nil
}

// scramClient is the part of SCRAM that sarama leaves to its users.
type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (c *scramClient) Begin(user, password, actAs string) error {
	client, err := c.hash.NewClientUnprepped(user, password, actAs)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func writeAndRead(addr, topic string, config *sarama.Config) (string, error) {
	client, err := sarama.NewClient([]string{addr}, config)
	if err != nil {
		return "", err
	}
	defer client.Close()
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return "", err
	}
	defer producer.Close()
	if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("from sarama")}); err != nil {
		return "", err
	}
	consumer, err := sarama.NewConsumerFromClient(client)
	if err != nil {
		return "", err
	}
	partition, err := consumer.ConsumePartition(topic, 0, 0)
	if err != nil {
		return "", err
	}
	defer partition.AsyncClose()
	return string((<-partition.Messages()).Value), nil
}
