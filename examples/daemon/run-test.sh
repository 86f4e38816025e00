#!/bin/sh
# run-test.sh ABILITYKIT DAEMON CLIENT: runs the client against the daemon, with a broker of their own.
set -eu
abilitykit=$1
scratch=$(mktemp -d)
export ABILITYKIT_HOME="$scratch/state"
unset ABILITYKIT_AS
# The daemon exits when its broker stops.
trap '"$abilitykit" stop; rm -rf "$scratch"' EXIT

"$abilitykit" install "$(dirname "$0")/app"
mkfifo "$scratch/ready"
"$2" > "$scratch/ready" &
daemon=$!
read -r _ < "$scratch/ready"
"$3"
kill -TERM $daemon
wait $daemon
