# Builds libcasement, with Go and a C compiler.
#
#	make -C capi
#	sudo make -C capi install

PREFIX ?= /usr/local
OUT ?= build
GO ?= go

# It rises only if a program that was built against an earlier casement.h would break.
ABI = 1
SONAME = libcasement.so.$(ABI)
INTO = $(DESTDIR)$(PREFIX)

.PHONY: library install

# Go knows what is out of date.
library:
	GO="$(GO)" CC="$(CC)" ./build.sh "$(OUT)" $(SONAME)

# This builds nothing, since root may have no Go.
install:
	install -D -m 755 "$(OUT)/$(SONAME)" "$(INTO)/lib/$(SONAME)"
	install -m 755 "$(OUT)/libcasement-engine.so" "$(INTO)/lib/libcasement-engine.so"
	ln -sf $(SONAME) "$(INTO)/lib/libcasement.so"
	install -D -m 644 casement.h "$(INTO)/include/casement.h"
	install -d "$(INTO)/lib/pkgconfig"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@ABI@|$(ABI)|' casement.pc.in >"$(INTO)/lib/pkgconfig/casement.pc"
