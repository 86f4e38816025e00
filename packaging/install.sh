#!/bin/sh
# install.sh DESTDIR PREFIX: copies the build in $OUT. `make install` runs it; NODE=0 leaves Node out.
# Everything finds the rest by relative paths. Only the systemd service names PREFIX.
set -eu
[ $# = 2 ] || { echo 'usage: install.sh DESTDIR PREFIX' >&2; exit 2; }
prefix=${2%/}
case $2 in
  /*) ;;
  *) echo "PREFIX must be an absolute path, not '$2'" >&2; exit 2 ;;
esac
root=$1$prefix
runtime=$root/lib/abilitykit
NATIVE_OUT=target/release
OUT=${OUT:-$NATIVE_OUT}
SONAME=libabilitykit.so.0
VERSION=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
umask 022

# Replaces the file rather than writing into it, so running programs keep their copy.
put() { install -D -m "$1" "$2" "$3"; }

# The prefix as it must be written inside a quoted word of a unit, and then inside sed's replacement.
unit_prefix=$(printf %s "$prefix" | sed -e 's/[\\"]/\\&/g' -e 's/%/%%/g' -e 's/[\\&|]/\\&/g')
# The fifth byte of an ELF file is 1 for 32 bits and 2 for 64.
pointer_bytes=$(($(od -An -j4 -N1 -tu1 "$OUT/libabilitykit.so") * 4))

fill() {
  sed -e "s|@VERSION@|$VERSION|g" -e "s|@SONAME@|$SONAME|g" -e "s|@POINTER_BYTES@|$pointer_bytes|g" \
    -e "s|@PREFIX@|$unit_prefix|g" "packaging/$1.in" | put 644 /dev/stdin "$2/$1"
}

install_library() {
  put 755 "$OUT/libabilitykit.so" "$root/lib/$SONAME"
  ln -sfn $SONAME "$root/lib/libabilitykit.so"
  for header in include/*.h* include/abilitykit/*; do put 644 "$header" "$root/$header"; done
  fill abilitykit.pc "$root/lib/pkgconfig"
  fill abilitykitConfig.cmake "$root/lib/cmake/abilitykit"
  fill abilitykitConfigVersion.cmake "$root/lib/cmake/abilitykit"
  put 644 LICENSE "$root/share/doc/abilitykit/LICENSE"
}

install_executables() {
  for name in abilitykit-a2a abilitykit-broker abilitykit-model abilitykit-relay abilitykit-remote abilitykit-sandbox abilitykit-script; do
    put 755 "$OUT/$name" "$runtime/$name"
  done
  put 644 packaging/abilitykit.apparmor "$runtime/abilitykit.apparmor"
  mkdir -p "$root/bin"
  for name in abilitykit ohos-arkTSScript; do
    put 755 "$OUT/$name" "$runtime/$name"
    ln -sfn "../lib/abilitykit/$name" "$root/bin/$name"
  done
}

install_node() {
  rm -rf "$runtime/node" "$runtime/kit"
  (cd "$OUT" && find node kit ! -type d) | while IFS= read -r file; do put 644 "$OUT/$file" "$runtime/$file"; done
}

# A cross-built command may not run here. A native build prints the same text.
install_help() {
  for command in "$OUT/abilitykit" $NATIVE_OUT/abilitykit; do
    "$command" --version >/dev/null 2>&1 || continue
    "$command" completions bash | put 644 /dev/stdin "$root/share/bash-completion/completions/abilitykit"
    "$command" completions zsh | put 644 /dev/stdin "$root/share/zsh/site-functions/_abilitykit"
    "$command" completions fish | put 644 /dev/stdin "$root/share/fish/vendor_completions.d/abilitykit.fish"
    "$command" write-man-pages "$root/share/man/man1"
    return
  done
  echo "No shell completions or man pages: $OUT/abilitykit does not run here. Run 'make native' first to get them." >&2
}

# `make docs` builds these.
install_reference() {
  pages=${DOCS:-target/docs}/man/man3
  [ ! -d "$pages" ] || install -D -m 644 -t "$root/share/man/man3" "$pages"/*
}

install_units() {
  put 644 packaging/abilitykit.socket "$root/lib/systemd/system/abilitykit.socket"
  fill abilitykit.service "$root/lib/systemd/system"
}

install_library
install_executables
[ "${NODE:-1}" != 1 ] || install_node
install_help
install_reference
install_units
echo "Installed abilitykit $VERSION in ${root:-/}"
