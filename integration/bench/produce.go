package main

import (
	"time"

	"golang.org/x/sync/errgroup"
)

// A produceRow is one way to produce, and Firn's targets as multiples of Kafka's figures.
type produceRow struct {
	name        string
	load        func(topic string, kilobytes int) load
	kilobytes   int
	connections int     // each to a partition of its own
	rate, cpu   float64 // zero is no target
	limited     bool    // the minimal server, which does not decompress, is a fair limit
}

var produceRows = []produceRow{
	{"Produce, 1 KB batches, 6 connections", newLoad, 1, 6, 2, 0.4, true},
	{"Produce, 16 KB batches", newLoad, 16, 1, 2, 0.5, true},
	{"Produce, 500 KB batches", newLoad, 500, 1, 1.3, 0.75, true},
	{"Produce, zstd, 16 KB of records", newZstdLoad, 16, 1, 1, 0, false},
	{"Produce, zstd, 500 KB of records", newZstdLoad, 500, 1, 1, 0, false},
}

func (row produceRow) loads(t *scope, c *contestant) []load {
	loads := make([]load, row.connections)
	for i := range loads {
		loads[i] = row.load(c.newTopic(t), row.kilobytes)
	}
	return loads
}

// peakTarget is Firn's share of the most memory that Kafka holds under these loads.
const peakTarget = 0.2

// produce has all rows in each round, so that the JVM is as warm for the first
// as for the last.
func (b *bench) produce(t *scope) {
	f := b.primedContestants(t)
	var entries []*entry
	for _, row := range produceRows {
		servers := f.brokers()
		if row.limited {
			servers = f.all()
		}
		entries = append(entries, b.produceEntries(t, row, f.kafka, servers...)...)
	}
	b.alternate(t, entries)
	b.report.figures("Produce", entries, rate, cpuPerGB)
	for _, row := range produceRows {
		b.report.wantRow(row, find(entries, row.name, f.firn), find(entries, row.name, f.kafka))
	}
	b.compareMemory(t, "Peak memory under produce", residentPeak, peakTarget)
}

// produceEntries returns a row's entry for each server, after a turn in which the JVM compiles.
func (b *bench) produceEntries(t *scope, row produceRow, kafka *contestant, servers ...*contestant) (entries []*entry) {
	for _, c := range servers {
		entries = append(entries, &entry{load: row.name, server: c, turn: func(t *scope) sample {
			return b.produceTurn(t, c, b.turn, row.loads(t, c)...)
		}})
	}
	t.within(func(t *scope) { b.produceTurn(t, kafka, b.priming, row.loads(t, kafka)...) })
	return entries
}

func (r *report) wantRow(row produceRow, firn, kafka *entry) {
	r.wantOf(firn, rate, atLeast(row.rate), kafka)
	if row.cpu > 0 {
		r.wantOf(firn, cpuPerGB, atMost(row.cpu), kafka)
	}
}

// produceTurn sends each load on a connection of its own, and then reads them back.
func (b *bench) produceTurn(t *scope, c *contestant, span time.Duration, loads ...load) sample {
	wires, batches := make([]*wire, len(loads)), make([]int64, len(loads))
	for i := range wires {
		wires[i] = c.dial(t)
	}
	s := b.timed(t, c, func() (bytes int64, err error) {
		var all errgroup.Group
		for i, l := range loads {
			all.Go(func() (err error) {
				batches[i], err = l.produce(wires[i], b.turnBytes/int64(len(c.dataDirs)*len(loads)), span)
				return err
			})
		}
		err = all.Wait()
		for i, l := range loads {
			bytes += batches[i] * l.plain
		}
		return bytes, err
	})
	for i, l := range loads {
		t.must("read back from "+c.name, l.consume(wires[i], batches[i], inFlight))
	}
	return s
}
