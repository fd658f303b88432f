package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

// minimalCommand, as the first argument, makes this program the minimal server.
// That has a process of its own, like the brokers, and so its own CPU time.
const minimalCommand = "serve-minimal"

func startMinimal(t *scope) *contestant {
	self, err := os.Executable()
	t.must("find this program", err)
	c := &contestant{name: "Limit", addr: harness.FreeAddr(t), dataDirs: []string{t.TempDir()}}
	p := harness.Spawn(t, harness.Command(self, minimalCommand, c.addr, c.dataDirs[0]))
	t.Cleanup(func() {
		if t.Failed() && p.Stderr() != "" {
			t.Logf("the minimal server's log:\n%s", p.Stderr())
		}
	})
	harness.Eventually(t, "the minimal server is ready", func() error {
		if !strings.Contains(p.Stdout(), "\n") {
			return errors.New("it has not said so")
		}
		return nil
	})
	c.pids = []int{p.PID()}
	return c
}

// serveMinimalIfAsked returns only if this process is not the minimal server.
func serveMinimalIfAsked() {
	if len(os.Args) != 4 || os.Args[1] != minimalCommand {
		return
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err == nil {
		fmt.Println("ready")
	}
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() {
				if err := serveMinimal(conn, os.Args[3]); !errors.Is(err, io.EOF) {
					fmt.Fprintln(os.Stderr, err)
				}
			}()
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(exitFailed)
}

// minimal is the limit that brokers are held against. To produce, it checks the
// checksum, appends and answers. To fetch, it calls sendfile.
//
// It serves only a load. A topic is a file of equal batches, so it needs no
// index, and a connection is for one topic, so it needs no lock.
type minimal struct {
	*wire
	dir string
	out []byte // answers that wait while more requests are at hand

	log        *os.File
	size       int64 // of the log
	batchBytes int64
	perBatch   int64 // offsets

	produced kmsg.ProduceRequest
	ack      kmsg.ProduceResponse
}

// serveMinimal serves a connection until it fails, with the topics in dir.
func serveMinimal(conn net.Conn, dir string) (err error) {
	m := &minimal{wire: newWire(conn), dir: dir}
	m.produced.Version, m.ack.Version = produceVersion, produceVersion
	m.ack.Topics = []kmsg.ProduceResponseTopic{{Partitions: []kmsg.ProduceResponseTopicPartition{kmsg.NewProduceResponseTopicPartition()}}}
	for err == nil {
		if err = m.serveRequest(); err == nil && !m.hasFrame() {
			err = m.flush()
		}
	}
	conn.Close()
	m.log.Close()
	return err
}

func (m *minimal) serveRequest() error {
	frame, err := m.next()
	if err != nil {
		return err
	}
	header := kbin.Reader{Src: frame}
	key, _, correlation := kmsg.Key(header.Int16()), header.Int16(), header.Int32()
	header.Span(int(header.Int16())) // the client id
	kmsg.SkipTags(&header)
	switch key {
	case kmsg.Produce:
		return m.produce(correlation, header.Src)
	case kmsg.Fetch:
		return m.fetch(correlation, header.Src)
	}
	return fmt.Errorf("unexpected request %s", key.Name())
}

func (m *minimal) produce(correlation int32, body []byte) error {
	if err := m.produced.UnsafeReadFrom(body); err != nil {
		return err
	}
	topic := &m.produced.Topics[0]
	if err := m.open(topic.Topic); err != nil {
		return err
	}
	batch := record.Batch(topic.Partitions[0].Records)
	if err := batch.Verify(); err != nil {
		return err
	}
	m.batchBytes, m.perBatch = int64(len(batch)), int64(batch.Count())
	batch.Assign(m.end(), 0)
	if _, err := m.log.WriteAt(batch, m.size); err != nil {
		return err
	}
	m.size += m.batchBytes
	m.ack.Topics[0].Topic, m.ack.Topics[0].Partitions[0].BaseOffset = topic.Topic, batch.BaseOffset()
	start := m.answer(correlation, &m.ack)
	m.setSize(start, 0)
	return nil
}

func (m *minimal) fetch(correlation int32, body []byte) error {
	req := kmsg.FetchRequest{Version: fetchVersion}
	if err := req.ReadFrom(body); err != nil {
		return err
	}
	topic, wanted := req.Topics[0].Topic, req.Topics[0].Partitions[0]
	if err := m.open(topic); err != nil {
		return err
	}
	position := wanted.FetchOffset / m.perBatch * m.batchBytes
	n := min(int64(wanted.PartitionMaxBytes), m.size-position)

	p := kmsg.NewFetchResponseTopicPartition()
	p.HighWatermark = m.end()
	start := m.answer(correlation, &kmsg.FetchResponse{
		Version: fetchVersion,
		Topics:  []kmsg.FetchResponseTopic{{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{p}}},
	})
	// The answer ends with a byte for its lack of records, and then the empty tags
	// of partition, topic and response.
	const tags = "\x00\x00\x00"
	m.out = binary.AppendUvarint(m.out[:len(m.out)-1-len(tags)], uint64(n)+1)
	m.setSize(start, int(n)+len(tags))
	if err := m.flush(); err != nil {
		return err
	}
	m.out = append(m.out, tags...)
	if _, err := m.log.Seek(position, io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(m.Conn, m.log, n) // sendfile
	return err
}

// open opens the connection's topic, if it has yet to.
func (m *minimal) open(topic string) (err error) {
	if m.log != nil {
		return nil
	}
	if m.log, err = os.OpenFile(filepath.Join(m.dir, topic), os.O_RDWR, 0); err != nil {
		return err
	}
	if m.size, err = m.log.Seek(0, io.SeekEnd); err != nil || m.size == 0 {
		return err
	}
	first := make(record.Batch, record.HeaderSize)
	_, err = m.log.ReadAt(first, 0)
	m.batchBytes, m.perBatch = int64(first.Size()), int64(first.Count())
	return err
}

func (m *minimal) end() int64 { return m.size / m.batchBytes * m.perBatch }

// answer adds a frame to the output, and returns where its size is to be set.
func (m *minimal) answer(correlation int32, resp kmsg.Response) (start int) {
	start = len(m.out)
	m.out = kbin.AppendInt32(kbin.AppendInt32(m.out, 0), correlation)
	m.out = resp.AppendTo(append(m.out, 0))
	return start
}

// setSize completes the output's last frame, of which more bytes are to follow.
func (m *minimal) setSize(start, more int) {
	binary.BigEndian.PutUint32(m.out[start:], uint32(len(m.out)-start-sizeLen+more))
}

func (m *minimal) flush() error {
	_, err := m.Write(m.out)
	m.out = m.out[:0]
	return err
}
