package queue

import "time"

// DefaultBackoff is the back-off of a handle that names none. The C library's handles can change theirs later.
func DefaultBackoff(failures int) time.Duration { return defaultBackoff(failures) }
