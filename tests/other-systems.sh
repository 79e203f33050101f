#!/usr/bin/env bash
# other-systems.sh SOURCE_FOLDER: what scripts/demo says where the PATH has only some programs, as on
# another system than Debian. Its package manager is a stand-in, so nothing is installed.
set -euo pipefail
source=$1

bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
for program in bash dirname env sort; do
  ln -s "$(command -v "$program")" "$bin"
done

stand_in() {
  printf '#!/bin/sh\n%s\n' "$2" >"$bin/$1"
  chmod +x "$bin/$1"
}

refuses_with() {
  if said=$(env -i PATH="$bin" "$source/scripts/demo" 2>&1) || [[ $said != *$1* ]]; then
    echo "expected a refusal with: $1" && echo "but it said: $said" && exit 1
  fi
}

refuses_with "not Debian*libcaf-dev*Not on the PATH: cmake c++ ninja"

stand_in c++ true
stand_in ninja true
stand_in cmake "echo cmake version 3.22.1"
refuses_with "needs CMake 3.25 or later, and this one is 3.22.1"

# A relative of Debian that lacks one package.
stand_in dpkg-query false
stand_in sudo 'exec "$@"'
stand_in apt-get true
# shellcheck disable=SC2016
stand_in apt-cache '[ "$2" = libcaf-dev ] || echo "$2 | 1.0"'
refuses_with "offers no libcaf-dev.*STAGEWISE_PACKAGES=manual"
