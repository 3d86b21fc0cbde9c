package hashmap

// StoreInPlace is Store for a value of n bytes, which fill writes straight into shared
// memory. The slice starts out zeroed, is aligned to 8 bytes, and is valid until fill
// returns. Until then others see the old value, so the segment must have room for both.
//
// fill runs once, or not at all if there is no room. If it fails or panics, or its process
// dies, the map is unchanged and the memory is freed. Its error comes back as it is.
// A slow fill holds up nobody. If other stores take the last room meanwhile, the call can
// still fail with segment.ErrNoSpace, and the old value stays.
//
// The calls that work in place refuse a handle that has a codec, with fs.ErrInvalid.
func StoreInPlace[K comparable](m *Map[K, []byte], k K, n int, fill func([]byte) error) error {
	return m.typed.StoreInPlace(k, n, fill)
}

// LoadInPlace is Load without the copy. If k has a value, read is shown the value in shared
// memory, aligned to 8 bytes, and must neither change nor keep the slice. read's error
// comes back as it is.
//
// The value stays as it is until read returns, even if k is changed or deleted, or the map
// or the segment is closed. A slow read holds up nobody, but keeps that value's memory in use.
func LoadInPlace[K comparable](m *Map[K, []byte], k K, read func([]byte) error) (ok bool, err error) {
	return m.typed.LoadInPlace(k, read)
}
