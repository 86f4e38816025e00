# make          the library, the commands and the Node package, in target/release
# make demo     a tour, from C and from Node
# make test     linters and every test, installing the tools that they need
# make bench    this against its peers and floors; ONLY=pattern picks rows
# make soak     a long run with processes killed at random
# make fuzz     each fuzz target, for SECONDS seconds
# make docs     the reference for C, C++, Node and the command line, in DOCS=target/docs
# make install  PREFIX=/usr/local, DESTDIR=
# NODE=0 leaves Node out, and TARGET=triple cross-builds.

# npm sets NODE to a path, which must not read as "no".
override NODE := $(if $(filter 0,$(NODE)),0,1)
PREFIX ?= /usr/local
SECONDS ?= 30
DOCS := target/docs
# Only the layout that Cargo documents is used: final artifacts in TARGET-DIR/[TRIPLE/]PROFILE.
CARGO_FLAGS := --locked --target-dir target $(if $(TARGET),--target $(TARGET))
CARGO_BUILD := cargo build --release $(CARGO_FLAGS)
OUT := target/$(if $(TARGET),$(TARGET)/)release
LIBRARY := $(OUT)/../library/libabilitykit.so
# Raised only when the ABI breaks.
SONAME := libabilitykit.so.0
LINKER := $(or $(CARGO_TARGET_$(shell echo '$(TARGET)' | tr a-z- A-Z_)_LINKER),$(CC))
GENERATE_HEADER := cargo run --quiet --locked --target-dir target -p abilitykit-header
GENERATE_BRIDGE_TYPES := cargo run --quiet --locked --target-dir target -p abilitykit-bridge-types
BRIDGE_TYPES := bindings/kit/operations.ts
NPM_TOOLS := node_modules/.package-lock.json
ECHO_AGENT := examples/echo/entry/src/main/c/agent
LINK := -Iinclude -L$(OUT) -labilitykit
export OUT NODE DOCS

.PHONY: all native node header bridge-types format examples demo docs lint test bench soak fuzz install clean
.NOTPARALLEL:

all: native $(if $(filter 1,$(NODE)),node)

native:
	$(CARGO_BUILD)
	cargo rustc --profile library $(CARGO_FLAGS) -p abilitykit --lib --crate-type staticlib
	@$(MAKE) --silent --no-print-directory $(LIBRARY)
	@cp -u packaging/abilitykit.apparmor $(OUT)
	@# Hard links, because npm leaves symbolic links out of a package.
	@for name in libabilitykit.so $(SONAME); do [ $(OUT)/$$name -ef $(LIBRARY) ] || ln -f $(LIBRARY) $(OUT)/$$name; done

# rustc cannot version the symbols of a cdylib. With nodelete, our threads and fork handlers outlive a dlclose.
$(LIBRARY): $(LIBRARY:.so=.a) packaging/abilitykit.map
	$(LINKER) -shared -s -o $@ $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=packaging/abilitykit.map \
	  -Wl,-O1,--gc-sections,--as-needed,-z,nodelete,-z,defs,-z,relro,-z,now,-z,noexecstack \
	  -Wl,--whole-archive $< -Wl,--no-whole-archive -lgcc_s -lpthread -ldl -lm

node: native $(NPM_TOOLS)
	cargo rustc --release $(CARGO_FLAGS) -p abilitykit-node -- -L native=$(OUT)
	node_modules/.bin/tsc --outDir $(OUT)
	@ln -f $(OUT)/libabilitykit_node.so $(OUT)/node/abilitykit.node
	@echo '{ "type": "commonjs" }' | tee $(OUT)/kit/package.json > $(OUT)/node/package.json

$(NPM_TOOLS): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --include=dev

header:
	$(GENERATE_HEADER) > target/abilitykit.h
	cp target/abilitykit.h include/abilitykit.h

bridge-types: $(NPM_TOOLS)
	$(GENERATE_BRIDGE_TYPES) > target/operations.ts
	node_modules/.bin/oxfmt --stdin-filepath $(BRIDGE_TYPES) < target/operations.ts > $(BRIDGE_TYPES)

examples: all
	$(CC) -O2 -o $(ECHO_AGENT) $(ECHO_AGENT).c $(LINK)
	$(CC) -O2 -o $(OUT)/demo examples/c/demo.c $(LINK) -Wl,-rpath,'$$ORIGIN'

demo: examples
	@scripts/demo.sh

docs: all
	@tools/docs/build.sh

format: $(NPM_TOOLS)
	cargo fmt --all
	node_modules/.bin/oxfmt

lint: $(NPM_TOOLS)
	cargo fmt --all --check
	node scripts/check-layers.mjs
	node_modules/.bin/oxfmt --check
	$(GENERATE_HEADER) | diff -u include/abilitykit.h - || { echo 'The header is out of date; run make header.'; exit 1; }
	$(GENERATE_BRIDGE_TYPES) | node_modules/.bin/oxfmt --stdin-filepath $(BRIDGE_TYPES) | diff -u $(BRIDGE_TYPES) - \
	  || { echo '$(BRIDGE_TYPES) is out of date; run make bridge-types.'; exit 1; }
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	node_modules/.bin/oxlint --deny-warnings
	node_modules/.bin/tsc --noEmit
	node_modules/.bin/tsc -p runtime/script/kits

test: examples lint
	cargo test --release --locked
	tests/run.sh

bench: examples
	benches/run.sh $(if $(ONLY),'$(value ONLY)')

soak: examples
	node tests/soak/soak.mjs

fuzz:
	fuzz/run.sh $(SECONDS)

install: all
	packaging/install.sh '$(DESTDIR)' '$(PREFIX)'

clean:
	rm -rf target node_modules benches/node_modules tools/docs/node_modules $(ECHO_AGENT)
