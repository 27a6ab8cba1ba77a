# Needs Debian's libraft-dev, libuv1-dev and pkg-config.
OUT ?= c-raft
CFLAGS ?= -O2 -g
WARNINGS = -std=c11 -Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Werror
SOURCES = $(wildcard *.c)
DEFINES = -D_GNU_SOURCE -DLIBRARY_VERSION=\"$(shell pkg-config --modversion raft)\"

$(OUT): $(SOURCES) $(wildcard *.h)
	$(CC) $(WARNINGS) $(DEFINES) $(CFLAGS) -o $@ $(SOURCES) $(shell pkg-config --cflags --libs raft libuv)

.PHONY: lint
lint:
	cppcheck --quiet --error-exitcode=1 --enable=warning,style,performance,portability --std=c11 $(DEFINES) $(SOURCES)
