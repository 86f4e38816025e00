#!/bin/sh
# The tour. It has a state directory of its own, and leaves nothing behind.
set -eu
PATH=$PWD/$OUT:$PATH
ABILITYKIT_HOME=$(mktemp -d)
export ABILITYKIT_HOME
unset ABILITYKIT_AS
project=$(mktemp -d)
trap 'abilitykit stop; rm -rf "$ABILITYKIT_HOME" "$project"' EXIT

printf '\n== The command line\n'
abilitykit install examples/echo
abilitykit install examples/weather
abilitykit cards

printf '\n== A mistake, and its undo\n'
mkdir "$project/src"
echo 'int main(void) { return 0; }' >"$project/src/main.c"
echo 'Not in any repository.' >"$project/notes.txt"
abilitykit exec -n -C "$project" --track-changes 'rm -r ./*'
abilitykit changes -C "$project" --diff
abilitykit undo -C "$project"
cat "$project/notes.txt"

printf '\n== From C: examples/c/demo.c\n'
"$OUT/demo"

if [ "$NODE" = 1 ]; then
  printf '\n== From Node: examples/node/demo.mjs\n'
  node examples/node/demo.mjs
fi
