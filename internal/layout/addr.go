package layout

// netip.Addr and netip.AddrPort have kinds of their own, since they may be keys. They can be keys
// because the bytes of an address's MarshalBinary are equal exactly when the addresses are.

import (
	"encoding/binary"
	"net/netip"
)

const portWidth = 2

func addrSize(a netip.Addr) int { return a.BitLen()/8 + len(a.Zone()) }

// AppendAddr appends the encoding of an address.
func AppendAddr(dst []byte, a netip.Addr) []byte {
	dst = binary.AppendUvarint(dst, uint64(addrSize(a)))
	dst, _ = a.AppendBinary(dst) // it never fails
	return dst
}

// AppendAddrPort appends the encoding of an address and a port.
func AppendAddrPort(dst []byte, a netip.AddrPort) []byte {
	return binary.NativeEndian.AppendUint16(AppendAddr(dst, a.Addr()), a.Port())
}

// CutAddr reads from the start of src what AppendAddr has appended.
func CutAddr(src []byte) (a netip.Addr, rest []byte, err error) {
	b, rest, err := CutText(src)
	if err == nil && a.UnmarshalBinary(b) != nil {
		return a, nil, ErrRange
	}
	return a, rest, err
}

// CutAddrPort reads from the start of src what AppendAddrPort has appended.
func CutAddrPort(src []byte) (a netip.AddrPort, rest []byte, err error) {
	addr, rest, err := CutAddr(src)
	if err != nil {
		return a, nil, err
	}
	port, rest, err := Cut(rest, portWidth)
	if err != nil {
		return a, nil, err
	}
	return netip.AddrPortFrom(addr, binary.NativeEndian.Uint16(port)), rest, nil
}
