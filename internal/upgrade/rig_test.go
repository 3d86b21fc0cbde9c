package upgrade

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// Sample is a segment that an earlier release has stored. Package fuzz/compat says what is in each.
type Sample func() []byte

// The samples.
var First, Second, Small = sampleOf("v1"), sampleOf("release2"), sampleOf("small")

func sampleOf(name string) Sample {
	return sync.OnceValue(func() []byte {
		packed := env.Must(os.ReadFile("../../fuzz/compat/testdata/" + name + ".segment.gz"))
		return env.Must(io.ReadAll(env.Must(gzip.NewReader(bytes.NewReader(packed)))))
	})
}

// WriteTo fills an empty file with the sample, and leaves a hole for each page of zeros.
func (s Sample) WriteTo(f *os.File) *os.File {
	var zeros [4096]byte
	env.Check(f.Truncate(int64(len(s()))))
	for at := 0; at < len(s()); at += len(zeros) {
		if page := s()[at : at+len(zeros)]; !bytes.Equal(page, zeros[:]) {
			env.Must(f.WriteAt(page, int64(at)))
		}
	}
	return f
}

// InMemory returns a new file that has the sample and no name.
func (s Sample) InMemory() *os.File {
	return s.WriteTo(os.NewFile(uintptr(env.Must(unix.MemfdCreate("sample", unix.MFD_CLOEXEC))), "sample"))
}

// Advance takes a file of format 1 through one stage, to "copying", or through two, to "copied".
func Advance(f *os.File, stages int) {
	file := env.Must(sys.Reopen(f))
	defer file.Close()
	if stages > 0 {
		env.Check(withOld(file, env.Must(readHeader(file, 0)), (*oldFile).begin))
	}
	if stages > 1 {
		env.Check(copyDown(file, env.Must(readHeader(file, 0)).stage()))
	}
}
