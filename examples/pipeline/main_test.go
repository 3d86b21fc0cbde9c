package main

import (
	"regexp"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

func TestTheTotalsAreExactThroughKills(t *testing.T) {
	out, err := env.Self(env.Context(t), "-orders", "15000", "-kills", "30").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	env.Equal(t, "lines", len(lines), 3+len(customers)+len(products))
	env.Equal(t, "the first total", strings.Join(strings.Fields(lines[1]), " "), "accepted 15000 15000")
	for _, line := range lines[1 : len(lines)-1] {
		fields := strings.Fields(line)
		env.Equal(t, fields[0], fields[2], fields[1])
	}
	if last := lines[len(lines)-1]; !regexp.MustCompile(`^30 kills interrupted [1-9]\d* deliveries. Exact: true$`).MatchString(last) {
		t.Errorf("it ends with %q", last)
	}
}
