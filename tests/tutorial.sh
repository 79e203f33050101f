#!/usr/bin/env bash
# tutorial.sh SOURCE_FOLDER PROGRAMS_FOLDER: runs the commands of docs/tutorial.md as they stand there.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/build"
ln -s "$1/docs" "$1/examples" "$work"
ln -s "$2" "$work/build/bin"
cd "$work"
# shellcheck disable=SC2016
sed -n '/^```sh/,/^```/{/^```/!p}' docs/tutorial.md >commands.sh
bash -e commands.sh | tee printed.txt
[[ $(grep -c '"outputs":{"chance"' printed.txt) == 2 ]]
