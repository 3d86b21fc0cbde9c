$(OUT)/redis-server: /usr/bin/redis-server | $(OUT)
	ln -sf $< $@
