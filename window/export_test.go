package window

// TableLength returns the length of the window's table of sizes.
func (w *Window) TableLength() int { return len(w.sizes) }
