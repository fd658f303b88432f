// Command goclients is sarama and kafka-go as programs of ../clients_test.go. Its
// first argument names the library.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/IBM/sarama"
)

type message struct{ key, value string }

type library interface {
	produce(addrs []string, topic string, messages []message) error
	// consume returns nil once ctx has ended and it has left the group.
	consume(ctx context.Context, addrs []string, topic, group string) error
}

var libraries = map[string]library{
	"sarama":        withSarama{sarama.DefaultVersion},
	"sarama-newest": withSarama{sarama.MaxVersion},
	"kafka-go":      withKafkaGo{},
}

func main() {
	if err := run(libraries[os.Args[1]], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(lib library, verb string) error {
	if verb == "log-in" {
		return lib.(withSarama).logIn(os.Args[3])
	}
	addrs, topic := strings.Split(os.Args[3], ","), os.Args[4]
	if verb == "produce" {
		return produceInput(lib, addrs, topic)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if verb == "copy" { // kafka-go has no transactional producer
		return lib.(withSarama).copy(ctx, addrs, topic, os.Args[5], os.Args[6])
	}
	return lib.consume(ctx, addrs, topic, os.Args[5])
}

func produceInput(lib library, addrs []string, topic string) error {
	var messages []message
	input := bufio.NewScanner(os.Stdin)
	for input.Scan() {
		key, value, _ := strings.Cut(input.Text(), "\t")
		messages = append(messages, message{key, value})
	}
	if err := input.Err(); err != nil {
		return err
	}
	return lib.produce(addrs, topic, messages)
}

func printRecord(partition int, offset int64, key, value []byte) {
	fmt.Printf("%d\t%d\t%s\t%s\n", partition, offset, key, value)
}
