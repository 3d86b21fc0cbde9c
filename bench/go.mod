module github.com/casement/casement/bench

go 1.26.0

require (
	github.com/puzpuzpuz/xsync/v4 v4.5.1
	github.com/casement/casement v0.0.0
	golang.org/x/sys v0.50.0
)

require github.com/cespare/xxhash/v2 v2.3.0 // indirect

replace github.com/casement/casement => ../
