package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/status"
)

// namesShown is how many partitions a line names before it only counts them.
const namesShown = 8

func problemf(format string, args ...any) string { return "PROBLEM: " + fmt.Sprintf(format, args...) }

// partitionsNamed gives "2 partitions (orders-0 and orders-3)".
func partitionsNamed(partitions []status.Placement) string {
	names := make([]string, len(partitions))
	for i, p := range partitions {
		names[i] = idOf(p).String()
	}
	return fmt.Sprintf("%s (%s)", count(len(names), "partition"), inWords(names, namesShown))
}

// partitionProblems names each partition once, under the worst that ails it.
func partitionProblems(partitions []status.Placement) (lines []string) {
	lacking := func(some []status.Placement) string {
		var ids []int32
		for _, p := range some {
			ids = append(ids, status.Without(status.Without(p.Replicas, p.InSync), p.Adding())...)
		}
		return brokersNamed(ids)
	}
	if some := those(partitions, status.Placement.Offline); len(some) > 0 {
		lines = append(lines, problemf("no leader, so no reads or writes, in %s; %s", partitionsNamed(some), awaited(some)))
	}
	if some := those(partitions, status.Placement.UnderMinISR); len(some) > 0 {
		lines = append(lines, problemf("writes with acks=all are refused in %s, with fewer replicas in sync than %s; out of sync: %s",
			partitionsNamed(some), keyMinISR, lacking(some)))
	}
	if some := those(partitions, func(p status.Placement) bool { return p.UnderReplicated() && !p.UnderMinISR() }); len(some) > 0 {
		lines = append(lines, problemf("reads and writes go on, but with fewer copies than asked for, in %s; out of sync: %s", partitionsNamed(some), lacking(some)))
	}
	return lines
}

// awaited says whom some partitions without a leader wait for.
func awaited(offline []status.Placement) string {
	var ids []int32
	for _, p := range offline {
		ids = append(ids, p.Candidates...)
	}
	if len(ids) == 0 {
		return "see 'firn cluster status'"
	}
	return "waiting for " + brokersNamed(ids) + ", which had the latest records"
}

func moveNotes(partitions []status.Placement) []string {
	if some := those(partitions, moving); len(some) > 0 {
		return []string{"Being reassigned: " + partitionsNamed(some)}
	}
	return nil
}

// saying groups the brokers that answered by a text from their reports, in the
// order in which the texts first come. It leaves out the empty text.
func (s *survey) saying(text func(status.Report) string) (texts []string, brokers map[string][]int32) {
	brokers = make(map[string][]int32)
	for _, r := range s.reports {
		if t := text(r); t != "" {
			if brokers[t] == nil {
				texts = append(texts, t)
			}
			brokers[t] = append(brokers[t], r.Broker)
		}
	}
	return texts, brokers
}

// buckets names the bucket, or each with its brokers if they differ.
func (s *survey) buckets() (lines []string) {
	urls, brokers := s.saying(func(r status.Report) string { return r.Bucket.URL })
	for _, url := range urls {
		if len(urls) > 1 {
			url += " (" + brokersNamed(brokers[url]) + ")"
		}
		lines = append(lines, "Bucket: "+url)
	}
	return lines
}

// unusable says each reason why a service cannot be used once, however many
// brokers share it.
func (s *survey) unusable(service string, reason func(status.Report) string) (lines []string) {
	reasons, brokers := s.saying(reason)
	for _, why := range reasons {
		if len(brokers[why]) == len(s.reports) {
			lines = append(lines, problemf("%s cannot be used: %s", service, why))
		} else {
			lines = append(lines, problemf("%s cannot use %s: %s", brokersNamed(brokers[why]), service, why))
		}
	}
	return lines
}

func (s *survey) etcdProblems() []string {
	return s.unusable("etcd", func(r status.Report) string { return r.Cluster.EtcdError })
}

func (s *survey) storageProblems() []string {
	lines := s.unusable("the bucket", func(r status.Report) string { return r.Bucket.Error })
	if len(s.buckets()) > 1 {
		lines = append(lines, problemf("the brokers name different buckets; give all the same remote.storage.url"))
	}
	for _, r := range s.reports {
		for _, disk := range r.Disks {
			if disk.Full {
				lines = append(lines, problemf("broker %d refuses produce requests: the disk of %s has %s free, and a write must leave log.dirs.min.free.bytes",
					r.Broker, disk.Path, roughSize(disk.FreeBytes)))
			}
		}
	}
	return lines
}

// faults gives each broker a line for the faults of its followers, and if asked
// those of its leaders. It leaves out what the bucket's problem explains.
func (s *survey) faults(ofLeaders bool) (lines []string) {
	for _, r := range s.reports {
		var failing []status.Placement
		var last status.Fault
		for _, p := range r.Partitions {
			fault := p.LastError
			if fault.Message == "" || p.Leader && !ofLeaders || r.Bucket.Error != "" && strings.Contains(fault.Message, r.Bucket.Error) {
				continue
			}
			failing = append(failing, status.Placement{Topic: p.Topic, Index: p.Index})
			if !fault.Time.Before(last.Time) {
				last = fault
			}
		}
		if len(failing) > 0 {
			lines = append(lines, problemf("broker %d has a fault in %s, last %s", r.Broker, partitionsNamed(failing), lastError(last, &r)))
		}
	}
	return lines
}

func (s *survey) brokerProblems() (lines []string) {
	for _, id := range s.brokers(func(b status.Broker) bool { return !b.Live }) {
		if held := len(s.heldBy(id)); held > 0 {
			lines = append(lines, problemf("broker %d is down, and holds %s; start it, on an empty disk if need be, or move them to others with 'firn cluster drain %[1]d'", id, count(held, "replica")))
		} else {
			lines = append(lines, problemf("broker %d is down, and holds nothing; start it, or if it is gone for good, run 'firn cluster remove %[1]d'", id))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.silent)) {
		lines = append(lines, problemf("broker %d holds a session, but does not answer: %v", id, s.silent[id]))
	}
	if s.Controller < 0 {
		lines = append(lines, problemf("there is no controller, so no leader is replaced until the brokers have elected one"))
	}
	return lines
}

// stuckMoves names the moves that cannot end while a broker is down. A move needs
// its newcomers in sync, and the minimum ISR, or for a lower factor all that stay.
func (s *survey) stuckMoves() []string {
	live := s.brokers(func(b status.Broker) bool { return b.Live })
	var stuck []status.Placement
	var awaited []int32
	for _, p := range those(s.Partitions, moving) {
		to := p.Move.To
		down := status.Without(to, live)
		if len(down) > 0 && (shares(down, p.Adding()) || len(to)-len(down) < p.MinISR || len(to) < len(p.Move.From)) {
			stuck, awaited = append(stuck, p), append(awaited, down...)
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	return []string{problemf("the reassignment of %s waits for %s; start what is down, or drain it", partitionsNamed(stuck), brokersNamed(awaited))}
}

// problems lists all that is wrong with the cluster, causes before effects.
func (s *survey) problems() []string {
	return slices.Concat(s.etcdProblems(), s.brokerProblems(), s.storageProblems(), partitionProblems(s.Partitions), s.stuckMoves(), s.faults(true))
}
