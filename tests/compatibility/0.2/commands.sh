#!/usr/bin/env bash
# commands.sh PROGRAM: a user's script for what release 0.2 has added.
set -euxo pipefail
stagewise=$1
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

# Results know their inputs, also after a move: those of x.npy are not taken for another x.npy.
model=$PWD/../0.1/model.onnx
cp -r stored/. "$out"
cp ../0.1/x.npy "$out"
cd "$out"
for place in results results.jsonl results.npy; do
  "$stagewise" run "$model" x.npy -o "$place" --resume 2>&1 | grep 'skipping 1 of 1'
done
{ head -c -1 x.npy && printf A; } >other.npy
mv other.npy x.npy
for place in results results.jsonl results.npy; do
  "$stagewise" run "$model" x.npy -o "$place" --resume 2>&1 | grep 'skipping 0 of 1'
done
