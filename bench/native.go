package main

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

//go:embed peers
var peerSources embed.FS

// builtPeers says where the C and C++ programs are, and why some are not.
type builtPeers struct {
	dir    string
	built  int
	failed map[string]error
}

// buildPeers makes the programs in the user's cache directory. One that does not build is left out of the run.
func buildPeers(programs []string, wanted bool) builtPeers {
	p := builtPeers{failed: map[string]error{}}
	err := errors.New("-peers=false")
	if wanted && len(programs) > 0 {
		p.dir, err = unpackPeers()
	}
	failures := make([]error, len(programs))
	var all sync.WaitGroup
	for i, program := range programs {
		failures[i] = err
		if err == nil {
			all.Go(func() { failures[i] = makePeer(p.dir, program) })
		}
	}
	all.Wait()
	for i, program := range programs {
		if failures[i] != nil {
			p.failed[program] = failures[i]
		} else {
			p.built++
		}
	}
	return p
}

// unpackPeers writes the sources that differ from those in the cache, so that make rebuilds only what they change.
func unpackPeers() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "casement-bench")
	return dir, fs.WalkDir(peerSources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		if entry.IsDir() {
			return os.MkdirAll(path, 0o755)
		}
		text, err := peerSources.ReadFile(name)
		if err != nil {
			return err
		}
		if cached, err := os.ReadFile(path); err == nil && bytes.Equal(cached, text) {
			return nil
		}
		return os.WriteFile(path, text, 0o644)
	})
}

var compilerError = regexp.MustCompile(`(error: |cannot find |No such file).*`)

func makePeer(dir, program string) error {
	path := filepath.Join(dir, program)
	if _, err := os.Stat(path); err != nil {
		fmt.Fprintln(os.Stderr, "building", path)
	}
	output, err := exec.Command("make", "-s", "-C", filepath.Join(dir, "peers"), "OUT="+dir, path).CombinedOutput()
	if cause := compilerError.Find(output); err != nil && cause != nil {
		return errors.New(string(cause))
	}
	if err != nil {
		return fmt.Errorf("make: %w", err)
	}
	return nil
}

// versions names the peers' Debian packages as installed, or is empty on another system.
func (p builtPeers) versions() string {
	if p.built == 0 {
		return ""
	}
	// dpkg-query fails if one package is unknown, and still prints the others.
	output, _ := exec.Command("dpkg-query", "-W", "-f", "${Package} ${source:Upstream-Version}, ",
		"libboost-dev", "libck-dev", "libdpdk-dev", "libcds-dev", "liblmdb-dev", "iceoryx", "memcached", "nats-server", "redis-server",
		"libc6").Output()
	return strings.TrimSuffix(string(output)+newerBoost(), ", ")
}

// newerBoost names the Boost that peers/flat.mk takes from BOOST_ROOT, if there is one.
func newerBoost() string {
	header, _ := os.ReadFile(os.Getenv("BOOST_ROOT") + "/include/boost/version.hpp")
	if match := regexp.MustCompile(`BOOST_LIB_VERSION "(\d+)_(\d+)`).FindSubmatch(header); match != nil {
		return fmt.Sprintf("Boost %s.%s for concurrent_flat_map", match[1], match[2])
	}
	return ""
}

// native makes a side of a program in peers/ that is run as PROGRAM PEER WORKLOAD AMOUNT and prints
// PEER WORKLOAD FIGURE UNIT. The amount is seconds, or trials for the workload "kill".
func native(name, program, peer, workload string) side {
	return side{name: name, program: program, measure: func(t trial) (float64, error) {
		amount := fmt.Sprint(t.duration.Seconds())
		if workload == "kill" {
			amount = strconv.Itoa(t.trials)
		}
		var complaint bytes.Buffer
		cmd := exec.Command(t.programPath, peer, workload, amount)
		cmd.Stderr, cmd.SysProcAttr = &complaint, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		output, err := cmd.Output()
		if err != nil {
			return 0, fmt.Errorf("%w: %s", err, bytes.TrimSpace(complaint.Bytes()))
		}
		fields := strings.Fields(string(output))
		if len(fields) != 4 {
			return 0, fmt.Errorf("%s printed %q", program, output)
		}
		return strconv.ParseFloat(fields[2], 64)
	}}
}

// bothSizes makes a side for each capacity that a bounded queue is built with.
func bothSizes(name, peer, workload string) []side {
	return []side{
		native(name+" (1,024)", "queues-1024", peer, workload),
		native(name+" (32,768)", "queues-32768", peer, workload),
	}
}
