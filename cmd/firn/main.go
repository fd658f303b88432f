// Command firn runs a Firn broker, and is the command line for talking to one.
package main

import (
	"os"

	"github.com/firn/firn/broker/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
