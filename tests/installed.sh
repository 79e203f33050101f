#!/usr/bin/env bash
# installed.sh PROGRAM: has an installed program run, generate and serve, away from the checkout.
# The compatibility scripts do all of that, on tiny models.
set -euo pipefail
program=$(realpath --no-symlinks "$1")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")"/compatibility/*/ "$work"
for release in "$work"/*/; do
  (cd "$release" && ./commands.sh "$program") >"$work/log" 2>&1 || { tail -n 40 "$work/log" && exit 1; }
done
