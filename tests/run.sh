#!/bin/sh
# Runs the C harness and the Node tests on the built product: as this user and, for root, as an ordinary one.
set -eu
scripts/need.sh cmake=cmake c++=g++ valgrind=valgrind pkg-config=pkg-config pgrep=procps git=git \
  readelf=binutils tmux=tmux strace=strace ssh=openssh-client openssl=openssl setpriv=util-linux nats-server=nats-server glib-2.0.pc=libglib2.0-dev
/usr/bin/python3 -c 'import ensurepip' 2>/dev/null || scripts/need.sh python3-venv=python3-venv

scripts/demo.sh >/dev/null
cmake -S tests/c -B target/tests >/dev/null
cmake --build target/tests --parallel 2 >/dev/null

export NODE_TEST='--test --test-timeout=1200000 --test-reporter=spec'
SUITES='(cd target/tests && ctest --parallel 3 --output-on-failure $CTEST_FLAGS)
  node $NODE_TEST --test-concurrency=3 tests/node/*.test.mjs'
CTEST_FLAGS= sh -ec "$SUITES"
node $NODE_TEST tests/packaging/*.test.mjs

[ "$(id -u)" = 0 ] || exit 0
echo '== As an ordinary user'
# The checkout and its Node may lie where only root can go.
copy=$(mktemp -d /var/tmp/abilitykit-copy.XXXXXX)
trap 'rm -rf "$copy"' EXIT
cp -a --parents package.json README.md docs examples include tests node_modules target/tests \
  $(node -p 'require("./package.json").files.join(" ")') target/release/libabilitykit.so "$copy"
node -e 'import("./tests/node/support/copy-node.mjs").then(({ copyNode }) => copyNode(process.argv[1]))' "$copy"
chown -R 65534:65534 "$copy"
cd "$copy"
setpriv --reuid=65534 --regid=65534 --clear-groups \
  env HOME="$copy" PATH="$copy/bin:/usr/local/bin:/usr/bin:/bin" CTEST_FLAGS='-E ^valgrind' sh -ec "$SUITES"
