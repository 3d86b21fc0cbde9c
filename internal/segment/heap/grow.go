package heap

import "github.com/casement/casement/internal/shm"

// Capacity returns the size of the largest block that could ever be allocated. It is less than Largest if the file
// system is smaller than the ceiling. Capacity makes a system call.
func (h *Heap) Capacity() shm.Size { return h.capacityFrom(reservePages) }

// HighCapacity is Capacity for a request with OnlyHigh.
func (h *Heap) HighCapacity() shm.Size { return h.capacityFrom(h.lowEnd()) }

func (h *Heap) capacityFrom(first Page) shm.Size {
	storage, before := h.file.Capacity(), h.fixed+shm.Size(first)*PageSize
	return min(runSize(h.PageCount-first), storage-min(storage, before))
}

// grow commits at least n pages from end on. Other peers may do the same at once.
func (h *Heap) grow(end, n Page) error {
	if end+n > h.PageCount {
		return h.errFull
	}
	// A system call for each page would be slow, so the heap grows by up to a sixteenth.
	count := min(max(n, min(end/16, groupPages)), h.PageCount-end)
	err := h.commit(end, count)
	if err != nil && count > n {
		count = n
		err = h.commit(end, count)
	}
	if err != nil {
		return err
	}
	h.setHints(freeHint, end, count)
	h.header.committed.Raise(end + count)
	return nil
}

// commit gives storage to n pages, and to the groups and summaries that describe them.
func (h *Heap) commit(from, n Page) error {
	if err := h.file.Commit(h.start(from), shm.Size(n)*PageSize); err != nil {
		return err
	}
	return h.commitDescriptors(from, from+n)
}

// commitDescriptors gives storage to the groups and summaries that the heap needs in order to grow
// from one length to another.
func (h *Heap) commitDescriptors(from, to Page) error {
	extendArray := func(at shm.Offset, each shm.Size, have, want int) error {
		return h.file.Commit(at.Plus(each*shm.Size(have)), each*shm.Size(want-have))
	}
	if err := extendArray(h.GroupsAt, shm.SizeOf[group](), from.groups(), to.groups()); err != nil {
		return err
	}
	return extendArray(h.SummariesAt, shm.SizeOf[summary](), from.regions(), to.regions())
}
