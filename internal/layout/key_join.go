package layout

// JoinOrdered undoes SplitOrdered. It refuses what that could not have returned. The key may be rest itself.
func (t *Type) JoinOrdered(order uint64, rest []byte) (key []byte, err error) {
	return t.join(order, rest, new([8]byte))
}
