// Command local runs the three brokers of compose.yaml without Docker, for
// `make cluster`. They are processes of their own, so that one can be killed.
// etcd runs in this process, and the bucket is a directory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const brokers = 3

type options struct {
	firn, settings, dir string
	restart             time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.firn, "firn", "./firn", "the path of the broker's binary")
	flag.StringVar(&o.settings, "settings", "deploy/cluster.properties", "the settings that the brokers share")
	flag.StringVar(&o.dir, "dir", "firn-cluster", "where the cluster keeps its data and logs")
	flag.DurationVar(&o.restart, "restart", 15*time.Second, "how long a broker that was stopped or killed stays down")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	// The signals stay caught to the end, since make passes on one that this
	// process may have had already. A closed terminal counts as Ctrl-C.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // It is no reason to stop: a client that leaves etcd raises it too.
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("The cluster has stopped. Its data stays in %s.\n", o.dir)
}

// run returns once ctx has ended or a broker has failed, and all have stopped.
func run(ctx context.Context, o options) (err error) {
	for _, path := range []*string{&o.firn, &o.settings, &o.dir} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Join(o.dir, "bucket"), 0o755); err != nil {
		return err
	}
	// etcd stops last: a broker needs it to hand its partitions over.
	stopEtcd, err := startEtcd(o.dir)
	if err != nil {
		return err
	}
	defer stopEtcd()

	var (
		group, running = errgroup.WithContext(ctx)
		ready          = make(chan struct{}, brokers)
		failures       = make([]error, brokers)
	)
	for i := range brokers {
		b := broker{options: o, id: i + 1}
		group.Go(func() error {
			failures[i] = b.supervise(running, sync.OnceFunc(func() { ready <- struct{}{} }))
			return failures[i]
		})
	}
	if allReady(running, ready) {
		fmt.Printf("The cluster is ready. Its data and logs are in %s. Ctrl-C stops it.\n", o.dir)
	}
	<-running.Done()
	fmt.Println("Stopping the brokers.")
	_ = group.Wait() // failures has them all
	return errors.Join(failures...)
}

func allReady(ctx context.Context, ready <-chan struct{}) bool {
	for range brokers {
		select {
		case <-ready:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
