package mpi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/casement/casement/window/mpi"
)

// Build with -tags mpi, and start with mpiexec.
func ExampleJoin() {
	g, err := mpi.Join(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	fmt.Printf("rank %d of %d, with %d on this node\n", g.Rank(), g.Size(), g.Node().Size())
}
