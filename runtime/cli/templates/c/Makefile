# Needs abilitykit's header and library, which pkg-config finds after `make install`.
CFLAGS += -O2 -Wall -Wextra $(shell pkg-config --cflags abilitykit)
LDLIBS += $(shell pkg-config --libs abilitykit) -Wl,-rpath,$(shell pkg-config --variable=libdir abilitykit)
PROGRAMS := $(basename $(wildcard entry/src/main/c/*.c tools/*.c))

all: $(PROGRAMS)

clean:
	rm -f $(PROGRAMS)

.PHONY: all clean
