//go:build sim

package sim_test

// All the planted bugs are compiled at once, since a build for each would take ten times as long. A function
// with a bug begins with a copy of its body that has it, and runs that if the environment names the bug.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

const switchVariable = "CASEMENT_PLANTED_BUG"

// writeOverlay returns a file for go build's -overlay flag that plants the bugs.
func writeOverlay(t *testing.T, bugs []plantedBug) string {
	byFile := map[string][]plantedBug{}
	for _, bug := range bugs {
		path := env.Must(filepath.Abs(filepath.Join(moduleRoot, bug.file)))
		byFile[path] = append(byFile[path], bug)
	}
	dir, replacements := t.TempDir(), map[string]string{}
	write := func(text string) string {
		path := filepath.Join(env.Must(os.MkdirTemp(dir, "")), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for path, bugs := range byFile {
		source := string(env.Must(os.ReadFile(path)))
		file := env.Must(parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution))
		replacements[path] = write(withBugs(t, source, file, bugs))
		replacements[filepath.Join(filepath.Dir(path), "planted_bug.go")] = write(
			fmt.Sprintf("package %s\nimport \"os\"\nvar switchedOnBug = os.Getenv(%q)\n", file.Name, switchVariable))
	}
	return write(string(env.Must(json.Marshal(map[string]any{"Replace": replacements}))))
}

// withBugs returns the source of a file with a switch for each bug.
func withBugs(t *testing.T, source string, file *ast.File, bugs []plantedBug) string {
	type insertion struct {
		at   int
		text string
	}
	offset := func(p token.Pos) int { return int(p - file.FileStart) }
	var insertions []insertion
	for _, bug := range bugs {
		f := enclosingFunction(file, source, bug.old)
		if n := strings.Count(source, bug.old); n != 1 || f == nil {
			t.Errorf("%s: %s has %q %d times, and must have it once, in a function", bug.name, bug.file, bug.old, n)
			continue
		}
		body := strings.Replace(source[offset(f.Body.Pos()):offset(f.Body.End())], bug.old, bug.new, 1)
		run := "func() " + body + "(); return"
		if results := f.Type.Results; results != nil {
			run = "return func() " + source[offset(results.Pos()):offset(results.End())] + body + "()"
		}
		text := "if switchedOnBug == " + strconv.Quote(bug.name) + " {" + run + "};"
		insertions = append(insertions, insertion{offset(f.Body.Lbrace) + 1, text})
	}
	slices.SortFunc(insertions, func(a, b insertion) int { return cmp.Compare(b.at, a.at) })
	for _, i := range insertions {
		source = source[:i.at] + i.text + source[i.at:]
	}
	return source
}

// enclosingFunction returns the function whose body has the text, or nil.
func enclosingFunction(file *ast.File, source, text string) *ast.FuncDecl {
	from := file.FileStart + token.Pos(strings.Index(source, text))
	for _, declaration := range file.Decls {
		f, ok := declaration.(*ast.FuncDecl)
		if ok && f.Body != nil && f.Body.Pos() <= from && from+token.Pos(len(text)) <= f.Body.End() {
			return f
		}
	}
	return nil
}

func buildTests(pkg, overlay, program string) error {
	cmd := exec.Command("go", "test", "-c", "-o", program, "-tags", "sim", "-vet", "off", "-overlay", overlay, "./"+pkg)
	cmd.Dir = moduleRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s does not build with the bugs: %w\n%s", pkg, err, out)
	}
	return nil
}
