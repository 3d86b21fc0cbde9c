package layout_test

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/typejson"
)

func init() {
	j := &layout.JSON
	j.Append, j.AppendKey, j.AppendSorted, j.AppendOrdered = typejson.Append, typejson.AppendKey, typejson.AppendSorted, typejson.AppendOrdered
	j.Parse, j.ParseKey, j.VerifyKey = typejson.Parse, typejson.ParseKey, typejson.VerifyKey
}
