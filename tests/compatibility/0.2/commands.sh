#!/usr/bin/env bash
# commands.sh PROGRAM: a user's script for what release 0.2 has added.
set -euxo pipefail
stagewise=$1 here=$PWD
# shellcheck source=tests/compatibility/0.2/has_keys.sh
source has_keys.sh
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

# Lines and sound as inputs, and a pipeline file that reads the environment.
echo '{"x": [1, 2, 3]}' >lines.jsonl
"$stagewise" run "$model" lines.jsonl -o - | grep -F '{"input":"lines.jsonl","line":1,"outputs":{"y":[[3.0,5.0,7.0]]}}'
"$stagewise" run "$model" lines.jsonl -o parts
[[ -f parts/lines/line-000001.npz ]]
"$stagewise" run "$model" three.wav --sample-rate 8000 -o - | grep -F '[[1.0,2.0,0.0]]'
SOUND_RATE=8000 "$stagewise" run sound.yaml three.wav -o - | grep -F '[[[0.0,0.5,-0.5]]]'
echo 'a cat' >lines.txt
"$stagewise" run words.yaml lines.txt -o - | grep -F '"ids":[[2,4,5,3]]'

# More kinds of pictures, and video.
pixels='"image":[[[255,0,0],[0,51,255]]]'
[[ $("$stagewise" run picture.yaml pictures -o - | grep -cF "$pixels") == 4 ]]
if command -v ffmpeg; then
  ffmpeg -nostdin -loglevel error -i pictures/two.bmp -codec png two.mkv
  "$stagewise" run picture.yaml two.mkv -o - | grep -F '"frame":0' | grep -F "$pixels"
fi

# Language models.
export XDG_CACHE_HOME=$out/cache
"$stagewise" generate language_model Hi Ho --chat --system Quiet --max-tokens 4 --temperature 1 \
  --top-k 9 --top-p 0.9 --min-p 0.01 --repetition-penalty 1.1 --presence-penalty 0.1 \
  --frequency-penalty 0.1 --seed 1 --stop never --ignore-eos --logprobs 1 --weights q8 --context 99 \
  --cache-size 1MiB --cache-type f16 --report report.json --json >lines
[[ $(grep -c '"prompt_ids".*"ids".*"text".*"finish_reason":"length".*"logprobs"' lines) == 2 ]]
has_keys lines seed cached_tokens top_logprobs
has_keys report.json generation {prompt,cached,generated,computed}_tokens preemptions rebuilds \
  cache{,_peak}_bytes time_{to_first_token,between_tokens}_ms mean p50 p99 batch_fill padding
"$stagewise" bench language_model --prompt-tokens 8 --new-tokens 4 --streams 2 --weights bf16 \
  --context 99 --cache-size 1MiB --cache-type f32 --json >bench.json
has_keys bench.json {prompt,decode}_tokens_per_second load_ms peak_rss_mb streams
"$stagewise" plan text.yaml --json | grep write

cd "$here"
./serving.sh "$stagewise"
