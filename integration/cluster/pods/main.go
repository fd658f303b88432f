// Command pods checks manifests against the types of Kubernetes' API and against
// each other, and prints as JSON the pods that a cluster would make of them.
//
//	pods FILE...
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(paths []string) error {
	var m manifests
	for _, path := range paths {
		if err := m.read(path); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := m.check(); err != nil {
		return err
	}
	var pods []pod
	for _, set := range m.sets {
		for i := range *set.Spec.Replicas {
			p, err := m.pod(set, i)
			if err != nil {
				return fmt.Errorf("%s: %w", set.Name, err)
			}
			pods = append(pods, p)
		}
	}
	return json.NewEncoder(os.Stdout).Encode(pods)
}
