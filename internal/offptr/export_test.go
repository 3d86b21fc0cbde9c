package offptr

import "time"

// WithPatience is With that waits for a given time.
func (p *GuardPool) WithPatience(d time.Duration, f func(*Guard) error) error { return p.with(d, f) }
