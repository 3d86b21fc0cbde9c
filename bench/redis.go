package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// redisSocket is the environment variable in which workers find the server.
const redisSocket = "BENCH_REDIS"

// onRedis makes a side whose workers have a server of their own, which listens only on a Unix socket and saves nothing.
func onRedis(name string, group workerGroup) side {
	return onServer(name, "redis-server", redisSocket, group, redisArguments)
}

func redisArguments(socket string) []string {
	return []string{
		"--port", "0", "--unixsocket", socket, "--dir", filepath.Dir(socket), "--logfile", os.DevNull,
		"--save", "", "--appendonly", "no", "--latency-tracking", "no", "--slowlog-log-slower-than", "-1",
	}
}

// redisClient speaks the protocol itself, with one blocking write and one read for a call, and allocates nothing for it.
type redisClient struct {
	socket  *os.File
	replies *bufio.Reader
	request []byte
}

func dialRedis() *redisClient {
	socket := dialBlocking(os.Getenv(redisSocket))
	return &redisClient{socket: socket, replies: bufio.NewReader(socket)}
}

// begin starts a request of so many words.
func (c *redisClient) begin(words int) {
	c.request = strconv.AppendInt(append(c.request[:0], '*'), int64(words), 10)
	c.request = append(c.request, "\r\n"...)
}

func (c *redisClient) add(words ...string) {
	for _, word := range words {
		c.request = strconv.AppendInt(append(c.request, '$'), int64(len(word)), 10)
		c.request = append(append(append(c.request, "\r\n"...), word...), "\r\n"...)
	}
}

func (c *redisClient) addNumber(n uint64) {
	var digits [20]byte
	c.add(string(strconv.AppendUint(digits[:0], n, 10)))
}

// send returns a reply that is a number or one line, without its framing. It is valid until the next call.
func (c *redisClient) send() []byte {
	_, err := c.socket.Write(c.request)
	must(err)
	line := c.readLine()
	switch line[0] {
	case '-':
		fatal(fmt.Errorf("redis: %s", line[1:]))
	case '$':
		return c.readLine()
	}
	return line[1:]
}

func (c *redisClient) readLine() []byte {
	line, err := c.replies.ReadSlice('\n')
	must(err)
	return line[:len(line)-len("\r\n")]
}

func (c *redisClient) call(words ...string) string {
	c.begin(len(words))
	c.add(words...)
	return string(c.send())
}
