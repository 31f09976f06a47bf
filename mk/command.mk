# What the command needs beside itself.

build:: $(STAGE)/lib/oxload/liboxload_audit.so

$(COMPILED)/liboxload_audit.so: compile ;
$(STAGE)/lib/oxload/liboxload_audit.so: $(COMPILED)/liboxload_audit.so
	install -D $< $@
