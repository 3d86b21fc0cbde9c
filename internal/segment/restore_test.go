//go:build !sim

package segment_test

import (
	"bytes"
	"testing"

	isegment "github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

// A disk that says "closed" of a file in use would spare it the check after a power failure.
func TestARestoredFileIsSyncedAsInUse(t *testing.T) {
	isInUse, err := isegment.IsRestoredAsInUse(bytes.NewReader(backupWithBlock(100)))
	env.OK(t, err)
	env.Equal(t, "it is in use", isInUse, true)
}
