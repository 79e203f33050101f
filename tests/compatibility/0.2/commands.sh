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

export XDG_CACHE_HOME=$out/cache
"$stagewise" generate language_model Hi Ho --chat --system Quiet --max-tokens 4 --temperature 1 \
  --top-k 9 --top-p 0.9 --min-p 0.01 --repetition-penalty 1.1 --presence-penalty 0.1 \
  --frequency-penalty 0.1 --seed 1 --stop never --ignore-eos --logprobs 1 --weights q8 --context 99 \
  --cache-size 1MiB --cache-type f16 --report report.json --json >lines
[[ $(grep -c '"prompt_ids".*"ids".*"text".*"finish_reason":"length".*"logprobs"' lines) == 2 ]]
grep time_to_first_token_ms report.json
"$stagewise" bench language_model --prompt-tokens 8 --new-tokens 4 --streams 2 --json |
  grep decode_tokens_per_second
"$stagewise" plan text.yaml --json | grep write
