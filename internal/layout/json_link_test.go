package layout_test

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/typejson"
)

func init() {
	j := &layout.JSON
	j.Append, j.AppendKey, j.AppendSorted = typejson.Append, typejson.AppendKey, typejson.AppendSorted
	j.Parse, j.ParseKey = typejson.Parse, typejson.ParseKey
}
