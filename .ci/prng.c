// bcryptprimitives.dll, for Wine 8, which has none. Go's runtime needs this one function of it.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
  const SIZE_T most = 1 << 30; // RtlGenRandom takes a 32-bit size
  for (; size > most; data += most, size -= most) {
    if (!RtlGenRandom(data, most)) return FALSE;
  }
  return RtlGenRandom(data, size);
}
