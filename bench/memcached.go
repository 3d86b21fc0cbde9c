package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strconv"
)

// memcachedSocket is the environment variable in which workers find the server.
const memcachedSocket = "BENCH_MEMCACHED"

// memcached is the workload on a server of its own, with a thread for each of two clients.
func (l cacheLoad) memcached() side {
	group := l.betweenProcesses(dialMemcached)
	return onServer("memcached, Unix socket", "memcached", memcachedSocket, group, func(socket string) []string {
		return []string{"-s", socket, "-t", "2", "-m", "1024", "-u", "root"} // only root heeds -u
	})
}

// memcachedClient speaks the text protocol, with one blocking write and one read for a call. It
// allocates nothing, and a value is valid until the next call.
type memcachedClient struct {
	socket  *os.File
	replies *bufio.Reader
	buffer  []byte
}

func dialMemcached(*worker) cacheClient {
	socket := dialBlocking(os.Getenv(memcachedSocket))
	return &memcachedClient{socket: socket, replies: bufio.NewReader(socket), buffer: make([]byte, 0, 4*cachedSize)}
}

// ask sends a request, and returns the first line of the reply.
func (c *memcachedClient) ask(request []byte) []byte {
	_, err := c.socket.Write(append(request, "\r\n"...))
	must(err)
	line, err := c.replies.ReadSlice('\n')
	must(err)
	return line
}

func (c *memcachedClient) store(key uint64) {
	request := strconv.AppendUint(append(c.buffer, "set "...), key, 10)
	request = strconv.AppendInt(append(request, " 0 0 "...), cachedSize, 10)
	request = append(append(request, "\r\n"...), cached[byte(key)]...)
	check(string(c.ask(request)) == "STORED\r\n", "memcached has not stored a value")
}

func (c *memcachedClient) load(key uint64) ([]byte, bool) {
	if !bytes.HasPrefix(c.ask(strconv.AppendUint(append(c.buffer, "get "...), key, 10)), []byte("VALUE ")) {
		return nil, false
	}
	rest := c.buffer[:cachedSize+len("\r\nEND\r\n")]
	_, err := io.ReadFull(c.replies, rest)
	must(err)
	return rest[:cachedSize], true
}
