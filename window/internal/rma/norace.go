//go:build !race

package rma

import "github.com/casement/casement/internal/shm"

func move(dst, src []byte) { shm.Copy(dst, src) }
