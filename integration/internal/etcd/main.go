// Command etcd is etcd's own server, of the version in go.mod, so that tests of
// a cluster need only Go.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
