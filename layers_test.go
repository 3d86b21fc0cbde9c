package casement_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/casement/casement/"

// layers are the module's folders from the top down. A package may import from its own
// layer and from those below.
var layers = [][]string{
	{"fuzz", "internal/testing"},
	{"capi", "cmd", "examples"},
	{"window"},
	{"structures", "offptr", "sync"},
	{"txn"},
	{"segment"},
	{"internal/upgrade"},
	{"internal/structures"},
	{"internal/txn"},
	{"internal/object"},
	{"internal/sync"},
	{"internal/offptr"},
	{"internal/segment"},
	{"internal/typejson"},
	{"codec", "internal/layout", "internal/shm", "internal/sys", "internal/fault"},
}

// layerOf returns a folder's index in layers, or -1.
func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(tops []string) bool {
		return slices.ContainsFunc(tops, func(top string) bool { return strings.HasPrefix(folder+"/", top+"/") })
	})
}

// TestImportsPointDown reads the files itself, so that no build constraint hides one.
func TestImportsPointDown(t *testing.T) {
	checked := 0
	err := filepath.WalkDir(".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || file == ".":
			return err
		case entry.IsDir() && (file == "bench" || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir // none is part of the module
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		for _, imported := range moduleImports(t, file) {
			checked++
			from, to := layerOf(filepath.Dir(file)), layerOf(imported)
			if from < 0 || to < 0 {
				t.Errorf("%s imports %s, and one of them is in no layer", file, imported)
			} else if to < from {
				t.Errorf("%s imports %s, which lies above it", file, imported)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

// moduleImports returns the folders of this module that a file imports.
func moduleImports(t *testing.T, file string) (folders []string) {
	parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range parsed.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if folder, ok := strings.CutPrefix(imported, module); ok {
			folders = append(folders, folder)
		}
	}
	return folders
}
