//go:build !sim

package crash_test

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.Main(m) }
