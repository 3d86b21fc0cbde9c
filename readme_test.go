package casement_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// TestReadme runs the README's code as a producer and then as a consumer.
func TestReadme(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	readme, frame := read(t, "README.md"), read(t, "testdata/readme.go.in")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readme, -1)
	if len(blocks) != 1 {
		t.Fatalf("the README has %d Go blocks, and this test knows what to do with one", len(blocks))
	}
	dir := t.TempDir()
	code := strings.Replace(blocks[0][1], `"demo"`, strconv.Quote(filepath.Join(dir, "demo")), 1)
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "main")
	if err := os.WriteFile(source, []byte(strings.Replace(frame, "README\n", code, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "go", "build", "-o", program, source)
	run(t, program, "produce")
	if got, want := run(t, program, "consume"), "{1 a.txt}\n"; got != want {
		t.Errorf("the consumer printed %q, want %q", got, want)
	}
}

// TestLinks follows each relative link in the manual.
func TestLinks(t *testing.T) {
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md", "bench/README.md") {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+\.(?:md|svg|go))[)#]`).FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}
