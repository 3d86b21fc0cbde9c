package shm

import "runtime/debug"

// Speculate runs read, which may look at memory whose storage has just been given back. In a full file system such a
// read raises SIGBUS, which ends read early and makes Speculate report false.
func Speculate(read func()) (completed bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if completed {
			return
		}
		recovered := recover()
		if _, isFault := recovered.(interface{ Addr() uintptr }); !isFault && recovered != nil {
			panic(recovered)
		}
	}()
	read()
	return true
}
