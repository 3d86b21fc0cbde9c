//go:build !amd64

package rma

func addVectors(bool, []byte, []byte, []byte) (done int) { return 0 }
