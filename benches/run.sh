#!/bin/sh
# Installs the alternatives, builds the C side, and measures. With a pattern, it only prints the matching rows.
set -eu
scripts/need.sh cmake=cmake pkg-config=pkg-config bwrap=bubblewrap dbus-broker-launch=dbus-broker \
  libsystemd.pc=libsystemd-dev socat=socat rg=ripgrep nats-server=nats-server python3=python3
[ benches/node_modules/.package-lock.json -nt benches/package-lock.json ] ||
  (cd benches && npm ci --ignore-scripts --no-audit --no-fund)
python3 -c 'import ensurepip' 2>/dev/null || scripts/need.sh python3-venv=python3-venv
[ target/benches/venv/installed -nt benches/requirements.txt ] || {
  python3 -m venv target/benches/venv
  target/benches/venv/bin/pip install --quiet --only-binary :all: --requirement benches/requirements.txt
  touch target/benches/venv/installed
}
cargo build --release --locked --examples
cmake -S tests/c -B target/tests >/dev/null && cmake --build target/tests --target host >/dev/null
mkdir -p target/benches
cc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -o target/benches/bench benches/c/*.c -Iinclude -L"$OUT" -labilitykit \
  -Wl,-rpath,'$ORIGIN/../release' $(pkg-config --cflags --libs libsystemd)
exec node benches/bench.mjs "$@"
