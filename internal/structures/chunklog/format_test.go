//go:build !sim

package chunklog

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Ends](t, 16, "Head@0 Tail@8")
	formattest.Struct[First](t, 200, "chunk@0 seal@192")
	formattest.Struct[Chunk](t, 192, "prev@8 Kind@16 Next@24 Serial@32 Base@40 RecordsSize@48 SoloSize@56 "+
		"TailHint@64 Resting@72 MessagesBefore@80 BytesBefore@88 HeadCursor@128")
	formattest.Number(t, "ChunkHeaderSize", ChunkHeaderSize, 192)
	formattest.Number(t, "a chunk's kind", ChunkBlock, 0)
	formattest.Number(t, "Closed", Closed, 1)
	for i, p := range []Phase{Vacant, Reserved, Published, Cancelled, Sealed} {
		formattest.Number(t, "a header", MakeHeader(p, 5, 6, 7), 7<<31|5<<17|6<<3|Header(i))
	}
	formattest.Number(t, "a cursor", MakeCursor(5*8, 6).WithTag(7), 7<<29|5<<14|6)
}
