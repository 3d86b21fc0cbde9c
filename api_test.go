package casement_test

import (
	"bytes"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/printer"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/skiplist"
)

// This fails to compile unless the four packages have one Op.
var _ = []hashmap.Op{list.Keep, skiplist.Keep, cache.Keep}

var publicFolders = []string{"codec", "offptr", "segment", "structures/*", "sync", "txn", "window", "window/mpi"}

// TestDocumentationNamesNothingInternal looks at the declarations as go doc prints them.
func TestDocumentationNamesNothingInternal(t *testing.T) {
	for _, folder := range publicFolders {
		files, err := filepath.Glob(folder + "/*.go")
		if err != nil || len(files) == 0 {
			t.Fatalf("%s has no source: %v", folder, err)
		}
		for _, file := range files {
			if !strings.HasSuffix(file, "_test.go") {
				checkExported(t, file)
			}
		}
	}
}

func checkExported(t *testing.T, file string) {
	positions := token.NewFileSet()
	parsed, err := parser.ParseFile(positions, file, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	var internal []string
	for _, spec := range parsed.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name != nil {
			internal = append(internal, spec.Name.Name)
		} else if strings.Contains(imported, "/internal/") {
			internal = append(internal, path.Base(imported))
		}
	}
	shown := exportedDeclarations(t, positions, parsed)
	for _, name := range internal {
		for _, line := range regexp.MustCompile(`.*\b`+name+`\.[A-Z].*`).FindAllString(shown, -1) {
			t.Errorf("%s shows an internal name: %s", file, strings.TrimSpace(line))
		}
	}
}

func exportedDeclarations(t *testing.T, positions *token.FileSet, file *ast.File) string {
	// This removes from file the functions' bodies, and the names that are not exported.
	if _, err := doc.NewFromFiles(positions, []*ast.File{file}, module); err != nil {
		t.Fatal(err)
	}
	file.Decls = slices.DeleteFunc(file.Decls, isHiddenMethod)
	var shown bytes.Buffer
	if err := printer.Fprint(&shown, positions, file.Decls); err != nil {
		t.Fatal(err)
	}
	return shown.String()
}

// isHiddenMethod reports whether a declaration is a method of a type that is not exported.
func isHiddenMethod(d ast.Decl) bool {
	f, isFunction := d.(*ast.FuncDecl)
	return isFunction && f.Recv != nil && !ast.IsExported(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"))
}

// These two wrap other errors, and so cannot come from errors.New as the rest do.
func TestErrorsHaveNoInternalType(t *testing.T) {
	for text, err := range map[string]error{"closed": segment.ErrClosed, "can never fit": segment.ErrNeverFits} {
		typ := reflect.Indirect(reflect.ValueOf(err)).Type()
		if strings.HasPrefix(typ.PkgPath(), module) || err.Error() != text {
			t.Errorf("the error %q is a %T that says %q", text, err, err)
		}
	}
}
