package main

import (
	"net"
	"os"
	"unsafe"

	"github.com/nats-io/nats.go"
)

// natsAddress is the environment variable in which workers find the server.
const natsAddress = "BENCH_NATS"

// natsSide is fanOut through a server of its own on loopback, with NATS's Go client.
func natsSide(subscribers int) side {
	group := fanOut(subscribers, dialNATS)
	return side{name: "NATS, loopback", program: "nats-server", measure: func(t trial) (float64, error) {
		address, err := freeLoopbackAddress()
		if err != nil {
			return 0, err
		}
		host, port, _ := net.SplitHostPort(address)
		stop, err := startServer("tcp", address, t.programPath, "-a", host, "-p", port, "-l", os.DevNull)
		if err != nil {
			return 0, err
		}
		defer stop()
		group.env = []string{natsAddress + "=" + address}
		return group.rate(t)
	}}
}

func freeLoopbackAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// natsFeed receives on a channel, which the client fills from its reading goroutine. An empty
// message ends the stream.
type natsFeed struct {
	*nats.Conn
	messages chan *nats.Msg
}

const natsSubject = "f"

func dialNATS(w *worker) feed {
	conn, err := nats.Connect(os.Getenv(natsAddress), nats.NoReconnect())
	must(err)
	f := natsFeed{conn, make(chan *nats.Msg, 2*queueLimit)}
	if w.Index > 0 {
		_, err = conn.ChanSubscribe(natsSubject, f.messages)
		must(err)
		must(conn.Flush())
	}
	return f
}

func (f natsFeed) publish(first, count uint64) {
	var m message64
	for n := first; n < first+count; n++ {
		m.fill(valueOf(0, n))
		must(f.Publish(natsSubject, unsafe.Slice((*byte)(unsafe.Pointer(&m)), unsafe.Sizeof(m))))
	}
}

func (f natsFeed) read(count uint64) (n, sum uint64) {
	for ; n < count; n++ {
		m := <-f.messages
		if len(m.Data) == 0 {
			break
		}
		sum += sumWords(wordsIn(m.Data))
	}
	return n, sum
}

// flush waits for the server's answer, which also leaves it the core.
func (f natsFeed) flush() { must(f.Flush()) }

func (f natsFeed) end() {
	must(f.Publish(natsSubject, nil))
	f.flush()
}
