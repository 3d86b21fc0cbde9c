package layout

// netip.Addr and netip.AddrPort have kinds of their own, since they may be keys: the bytes
// of an address's MarshalBinary are equal exactly when the addresses are.

import (
	"encoding/binary"
	"net/netip"
)

const portWidth = 2

func addrSize(a netip.Addr) int { return a.BitLen()/8 + len(a.Zone()) }

func appendAddr(dst []byte, a netip.Addr) []byte {
	dst = binary.AppendUvarint(dst, uint64(addrSize(a)))
	dst, _ = a.AppendBinary(dst) // it never fails
	return dst
}

func appendAddrPort(dst []byte, a netip.AddrPort) []byte {
	return binary.NativeEndian.AppendUint16(appendAddr(dst, a.Addr()), a.Port())
}

func cutAddr(src []byte) (a netip.Addr, rest []byte, err error) {
	b, rest, err := cutText(src)
	if err == nil && a.UnmarshalBinary(b) != nil {
		return a, nil, errRange
	}
	return a, rest, err
}

func cutAddrPort(src []byte) (a netip.AddrPort, rest []byte, err error) {
	addr, rest, err := cutAddr(src)
	if err != nil {
		return a, nil, err
	}
	port, rest, err := cut(rest, portWidth)
	if err != nil {
		return a, nil, err
	}
	return netip.AddrPortFrom(addr, binary.NativeEndian.Uint16(port)), rest, nil
}
