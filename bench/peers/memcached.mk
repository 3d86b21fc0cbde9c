$(OUT)/memcached: /usr/bin/memcached | $(OUT)
	ln -sf $< $@
