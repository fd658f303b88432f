package main

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/embed"
)

var etcdURL = url.URL{Scheme: "http", Host: "127.0.0.1:2379"}

// startEtcd returns once a lone etcd serves from dir.
func startEtcd(dir string) (stop func(), err error) {
	log := filepath.Join(dir, "etcd.log")
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, "etcd")
	cfg.ListenPeerUrls = nil
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{etcdURL}, []url.URL{etcdURL}
	cfg.LogLevel, cfg.LogOutputs = "warn", []string{log}
	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot start etcd (is another cluster, or another etcd, running?): %w", err)
	}
	select {
	case <-server.Server.ReadyNotify():
		return server.Close, nil
	case <-server.Server.StopNotify():
		server.Close()
		return nil, errors.New("etcd stopped before it was ready; see " + log)
	}
}
