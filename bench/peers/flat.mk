# BOOST_ROOT is the prefix of a newer Boost than the system's, if that is too old.
all: $(OUT)/flat
$(OUT)/flat: flat.cc set.h harness.h flat.mk | $(OUT)
	$(CXX) $(CXXFLAGS) $(if $(BOOST_ROOT),-isystem $(BOOST_ROOT)/include) $< -o $@ -lrt
