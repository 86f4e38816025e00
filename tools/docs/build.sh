#!/bin/sh
# Writes the reference to $DOCS: HTML for C, C++, Node and the command line, and man pages. `make docs` runs it.
set -eu
scripts/need.sh doxygen=doxygen
PATH=$PWD/target/release:$PATH
rm -rf "$DOCS/man"
mkdir -p "$DOCS"

# print_help COMMAND…: prints the help of a command, and of each subcommand that it lists.
print_help() {
  printf '\n## %s {#%s}\n\n```\n%s\n```\n' "$*" "$(echo "$*" | tr ' ' -)" "$("$@" --help)"
  for name in $("$@" --help | awk '/^$/ { listing = 0 } listing && $1 != "help" { print $1 } /^Commands:/ { listing = 1 }'); do
    print_help "$@" "$name"
  done
}

{
  printf '# Command line {#command-line}\n\n[TOC]\n'
  print_help abilitykit
  print_help ohos-arkTSScript
} > "$DOCS/command-line.md"

doxygen tools/docs/Doxyfile
abilitykit write-man-pages "$DOCS/man/man1"
# One page for the C header and one for each struct. Each function's name leads to the header's page.
cat tools/docs/Doxyfile - <<END | doxygen -
INPUT = include/abilitykit.h
USE_MDFILE_AS_MAINPAGE =
GENERATE_HTML = NO
GENERATE_MAN = YES
END
for name in $(grep -o '\bak_[a-z0-9_]*(' include/abilitykit.h | tr -d '(' | sort -u); do
  echo '.so man3/abilitykit.h.3' > "$DOCS/man/man3/$name.3"
done

if [ "${NODE:-1}" = 1 ]; then
  [ tools/docs/node_modules/.package-lock.json -nt tools/docs/package-lock.json ] ||
    npm ci --prefix tools/docs --ignore-scripts --no-audit --no-fund --include=dev
  tools/docs/node_modules/.bin/typedoc --options tools/docs/typedoc.json --out "$DOCS/node"
fi
echo "Open $DOCS/index.html"
