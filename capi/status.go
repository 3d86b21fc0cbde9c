//go:build capi

package main

// #include "private.h"
import "C"

import (
	"errors"
	"io"
	"io/fs"

	"github.com/casement/casement/capi/internal/binding"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/txn"
)

// statuses has the status for each class of error. The first that matches counts.
var statuses = []struct {
	class  error
	status C.casement_status
}{
	{binding.ErrTimeout, C.CASEMENT_TIMEOUT},
	{binding.ErrNoKey, C.CASEMENT_NOT_FOUND},
	{binding.ErrTooSmall, C.CASEMENT_TOO_SMALL},
	{txn.ErrRunAgain, C.CASEMENT_AGAIN},
	{binding.ErrOverflow, C.CASEMENT_OVERFLOW},
	{fault.ErrCorrupt, C.CASEMENT_CORRUPT},
	{fault.ErrVersion, C.CASEMENT_VERSION},
	{fault.ErrClosed, C.CASEMENT_CLOSED},
	{fault.ErrSendClosed, C.CASEMENT_SEND_CLOSED},
	{fault.ErrTypeMismatch, C.CASEMENT_MISMATCH},
	{fault.ErrExpired, C.CASEMENT_EXPIRED},
	{fault.ErrBusy, C.CASEMENT_BUSY},
	{fs.ErrInvalid, C.CASEMENT_INVALID},
	{fault.ErrNoSpace, C.CASEMENT_NO_SPACE},
	{fs.ErrNotExist, C.CASEMENT_NOT_FOUND},
	{fs.ErrPermission, C.CASEMENT_DENIED},
}

// statusOf returns the status for an error, and makes its text the calling thread's.
func statusOf(err error) C.casement_status {
	if err == nil {
		return C.CASEMENT_OK
	}
	if errors.Is(err, io.EOF) {
		setError("there is no more to receive")
		return C.CASEMENT_END
	}
	setError(err.Error())
	for _, s := range statuses {
		if errors.Is(err, s.class) {
			return s.status
		}
	}
	return C.CASEMENT_FAILED
}
