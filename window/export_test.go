package window

// SizesKept returns how many sizes of parts the window stores.
func (w *Window) SizesKept() int { return len(w.sizes) }
