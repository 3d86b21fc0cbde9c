all: $(OUT)/iceoryx $(OUT)/nats-server
ICEORYX = $(addprefix -I,$(wildcard /usr/include/iceoryx/v*))
$(OUT)/iceoryx: iceoryx.cc queue.h harness.h topics.mk | $(OUT)
	$(CXX) $(CXXFLAGS) $(ICEORYX) $< -o $@ -liceoryx_posh -liceoryx_hoofs -liceoryx_platform
$(OUT)/nats-server: /usr/sbin/nats-server | $(OUT)
	ln -sf $< $@
