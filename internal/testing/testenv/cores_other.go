//go:build !linux

package testenv

// PinToCore does nothing on this system.
func PinToCore(int) (unpin func()) { return func() {} }
