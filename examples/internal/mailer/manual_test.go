//go:build !sim

package mailer

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestManualQuotesTheseTests(t *testing.T) {
	manual, tests := must(os.ReadFile("../../../docs/testing.md")), must(os.ReadFile("mailer_test.go"))
	blocks := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no Go blocks")
	}
	for _, block := range blocks {
		if !strings.Contains(string(tests), string(block[1])) {
			t.Errorf("mailer_test.go does not have this:\n%s", block[1])
		}
	}
}
