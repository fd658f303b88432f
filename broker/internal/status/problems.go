package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/words"
)

// NamesShown is how many partitions a line names before it only counts them.
const NamesShown = 8

// Named gives "2 partitions (orders-0 and orders-3)".
func Named(partitions []Placement) string {
	names := make([]string, len(partitions))
	for i, p := range partitions {
		names[i] = PartitionID{p.Topic, p.Index}.String()
	}
	return fmt.Sprintf("%s (%s)", words.Count(len(names), "partition"), words.List(names, NamesShown))
}

// PartitionProblems names each partition once, under the worst that ails it.
func PartitionProblems(partitions []Placement) (lines []string) {
	lacking := func(some []Placement) string {
		var ids []int32
		for _, p := range some {
			ids = append(ids, Without(Without(p.Replicas, p.InSync), p.Adding())...)
		}
		return words.Brokers(ids)
	}
	if some := Those(partitions, Placement.Offline); len(some) > 0 {
		lines = append(lines, fmt.Sprintf("no leader, so no reads or writes, in %s; %s", Named(some), Awaited(some)))
	}
	if some := Those(partitions, Placement.UnderMinISR); len(some) > 0 {
		lines = append(lines, fmt.Sprintf("writes with acks=all are refused in %s, with fewer replicas in sync than min.insync.replicas; out of sync: %s",
			Named(some), lacking(some)))
	}
	if some := Those(partitions, func(p Placement) bool { return p.UnderReplicated() && !p.UnderMinISR() }); len(some) > 0 {
		lines = append(lines, fmt.Sprintf("reads and writes go on, but with fewer copies than asked for, in %s; out of sync: %s", Named(some), lacking(some)))
	}
	return lines
}

// Awaited says whom some partitions without a leader wait for.
func Awaited(offline []Placement) string {
	var ids []int32
	for _, p := range offline {
		ids = append(ids, p.Candidates...)
	}
	if len(ids) == 0 {
		return "see 'firn cluster status'"
	}
	return "waiting for " + words.Brokers(ids) + ", which had the latest records"
}

// saying groups the brokers that answered by a text from their reports, in the
// order in which the texts first come. It leaves out the empty text.
func (s *Survey) saying(text func(Report) string) (texts []string, brokers map[string][]int32) {
	brokers = make(map[string][]int32)
	for _, r := range s.Reports {
		if t := text(r); t != "" {
			if brokers[t] == nil {
				texts = append(texts, t)
			}
			brokers[t] = append(brokers[t], r.Broker)
		}
	}
	return texts, brokers
}

// Buckets names the bucket, or each with its brokers if they differ.
func (s *Survey) Buckets() (lines []string) {
	urls, brokers := s.saying(func(r Report) string { return r.Bucket.URL })
	for _, url := range urls {
		if len(urls) > 1 {
			url += " (" + words.Brokers(brokers[url]) + ")"
		}
		lines = append(lines, url)
	}
	return lines
}

// unusable says each reason why a service cannot be used once, however many
// brokers share it.
func (s *Survey) unusable(service string, reason func(Report) string) (lines []string) {
	reasons, brokers := s.saying(reason)
	for _, why := range reasons {
		if len(brokers[why]) == len(s.Reports) {
			lines = append(lines, fmt.Sprintf("%s cannot be used: %s", service, why))
		} else {
			lines = append(lines, fmt.Sprintf("%s cannot use %s: %s", words.Brokers(brokers[why]), service, why))
		}
	}
	return lines
}

// EtcdProblems says which brokers cannot use etcd.
func (s *Survey) EtcdProblems() []string {
	return s.unusable("etcd", func(r Report) string { return r.Cluster.EtcdError })
}

// storageProblems is about the bucket, the uploads to it, and the disks.
func (s *Survey) storageProblems() []string {
	lines := s.unusable("the bucket", func(r Report) string { return r.Bucket.Error })
	if len(s.Buckets()) > 1 {
		lines = append(lines, "the brokers name different buckets; give all the same remote.storage.url")
	}
	for _, r := range s.Reports {
		for _, disk := range r.Disks {
			if disk.Full {
				lines = append(lines, fmt.Sprintf("broker %d refuses produce requests: the disk of %s has %s free, and a write must leave log.dirs.min.free.bytes",
					r.Broker, disk.Path, words.RoughSize(disk.FreeBytes)))
			}
		}
	}
	return append(lines, s.stalls()...)
}

// stalls gives each broker a line for the uploads that fail, unless its bucket's
// problem explains them.
func (s *Survey) stalls() (lines []string) {
	for _, r := range s.Reports {
		var stalled []Placement
		var last Fault
		var lag time.Duration
		for _, p := range r.Partitions {
			if p.Wait.Stalled() && r.Bucket.Error == "" {
				stalled = append(stalled, Placement{Topic: p.Topic, Index: p.Index})
				last, lag = later(last, p.Wait.Fault), max(lag, p.Due().Lag(r.Time))
			}
		}
		if len(stalled) > 0 {
			lines = append(lines, fmt.Sprintf("broker %d's uploads are stalled in %s, and lag by %s; the last failed %s",
				r.Broker, Named(stalled), lag.Round(time.Second), r.Recount(last)))
		}
	}
	return lines
}

// unreadable gives each broker a line for the objects that it cannot read. Unless
// asked, it leaves out those that a leader's last error names.
func (s *Survey) unreadable(ofLeaders bool) (lines []string) {
	for _, r := range s.Reports {
		var failing []Placement
		var objects []Unreadable
		for _, p := range r.Partitions {
			some := slices.DeleteFunc(slices.Clone(p.Unreadable), func(u Unreadable) bool { return p.Leader && !ofLeaders && p.LastError.names(u) })
			if len(some) > 0 {
				failing, objects = append(failing, Placement{Topic: p.Topic, Index: p.Index}), append(objects, some...)
			}
		}
		if len(objects) > 0 {
			lines = append(lines, fmt.Sprintf("broker %d cannot read %s of %s; the first: %s", r.Broker, words.Count(len(objects), "object"), Named(failing), objects[0].Message))
		}
	}
	return lines
}

func (f Fault) names(u Unreadable) bool { return strings.Contains(f.Message, u.Message) }

func later(a, b Fault) Fault {
	if b.Time.Before(a.Time) {
		return a
	}
	return b
}

// explained reports whether a fault only repeats the bucket's problem.
func (r *Report) explained(f Fault) bool {
	return r.Bucket.Error != "" && strings.Contains(f.Message, r.Bucket.Error)
}

// Recount says when and what one of the report's faults was, below the problems.
func (r *Report) Recount(f Fault) string {
	if r.explained(f) {
		f.Message = "the bucket's problem, above"
	}
	return fmt.Sprintf("%s ago: %s", max(0, r.Time.Sub(f.Time)).Round(time.Second), f.Message)
}

// faults gives each broker a line for the faults of its followers, and if asked
// those of its leaders. It leaves out what other lines explain.
func (s *Survey) faults(ofLeaders bool) (lines []string) {
	for _, r := range s.Reports {
		var failing []Placement
		var last Fault
		for _, p := range r.Partitions {
			fault := p.LastError
			if fault.Message == "" || p.Leader && !ofLeaders || r.explained(fault) || fault.Message == p.Wait.Fault.Message || slices.ContainsFunc(p.Unreadable, fault.names) {
				continue
			}
			failing = append(failing, Placement{Topic: p.Topic, Index: p.Index})
			last = later(last, fault)
		}
		if len(failing) > 0 {
			lines = append(lines, fmt.Sprintf("broker %d has a fault in %s, last %s", r.Broker, Named(failing), r.Recount(last)))
		}
	}
	return lines
}

func (s *Survey) brokerProblems() (lines []string) {
	for _, id := range s.BrokerIDs(func(b Broker) bool { return !b.Live }) {
		if held := len(s.HeldBy(id)); held > 0 {
			lines = append(lines, fmt.Sprintf("broker %d is down, and holds %s; start it, on an empty disk if need be, or move them to others with 'firn cluster drain %[1]d'", id, words.Count(held, "replica")))
		} else {
			lines = append(lines, fmt.Sprintf("broker %d is down, and holds nothing; start it, or if it is gone for good, run 'firn cluster remove %[1]d'", id))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Silent)) {
		lines = append(lines, fmt.Sprintf("broker %d holds a session, but does not answer: %v", id, s.Silent[id]))
	}
	if s.Controller < 0 {
		lines = append(lines, "there is no controller, so no leader is replaced until the brokers have elected one")
	}
	return lines
}

// StuckMoves names the moves that cannot end while a broker is down. A move needs
// its newcomers in sync, and the minimum ISR, or for a lower factor all that stay.
func (s *Survey) StuckMoves() []string {
	live := s.BrokerIDs(func(b Broker) bool { return b.Live })
	var stuck []Placement
	var awaited []int32
	for _, p := range Those(s.Partitions, Placement.Moving) {
		to := p.Move.To
		down := Without(to, live)
		if len(down) > 0 && (Shares(down, p.Adding()) || len(to)-len(down) < p.MinISR || len(to) < len(p.Move.From)) {
			stuck, awaited = append(stuck, p), append(awaited, down...)
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the reassignment of %s waits for %s; start what is down, or drain it", Named(stuck), words.Brokers(awaited))}
}

// TierProblems lists what is wrong with storage, and is never nil. The faults of
// leaders are left out unless asked for.
func (s *Survey) TierProblems(ofLeaders bool) []string {
	return append([]string{}, slices.Concat(s.storageProblems(), s.damage(), s.unreadable(ofLeaders), s.faults(ofLeaders))...)
}

// Problems lists all that is wrong with the cluster, causes before effects.
func (s *Survey) Problems() []string {
	if len(s.Kept.Awaited) > 0 { // That explains the partitions, whose replicas are not known yet.
		return slices.Concat(s.EtcdProblems(), s.Kept.problems(), s.storageProblems())
	}
	return slices.Concat(s.EtcdProblems(), s.Kept.problems(), s.brokerProblems(), s.storageProblems(), PartitionProblems(s.Partitions), s.StuckMoves(), s.damage(), s.unreadable(true), s.faults(true))
}
