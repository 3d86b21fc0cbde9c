//go:build sim

package semaphore

// FindOrMake is Open that never changes a semaphore that exists.
var FindOrMake = findOrMake

// HasVacancy makes one search, whereas a TryAcquire that fails has made two.
func (s *Semaphore) HasVacancy() (found bool, err error) {
	err = s.do(func() { found = s.row.hasVacancy() })
	return found, err
}
