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

# Lines and sound as inputs, and a pipeline file that reads the environment.
echo '{"x": [1, 2, 3]}' >lines.jsonl
"$stagewise" run "$model" lines.jsonl -o - | grep -F '{"input":"lines.jsonl","line":1,"outputs":{"y":[[3.0,5.0,7.0]]}}'
"$stagewise" run "$model" lines.jsonl -o parts && [[ -f parts/lines/line-000001.npz ]]
"$stagewise" run "$model" three.wav --sample-rate 8000 -o - | grep -F '[[1.0,2.0,0.0]]'
SOUND_RATE=8000 "$stagewise" run sound.yaml three.wav -o - | grep -F '[[[0.0,0.5,-0.5]]]'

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

# The server's flags, routes and metrics, and those of a worker.
mkdir -p models/net/3
cp "$model" models/net/3/model.onnx
echo secret >keys.txt
daemon=(--http 127.0.0.1:0 --log-level debug --log-format json --drain 9)
"$stagewise" worker --listen 127.0.0.1:0 --cache-size 0 --no-auth "${daemon[@]}" >worker.out 2>worker.log &
started=($!)
trap 'kill "${started[@]}"; wait; rm -rf "$out"' EXIT
until [[ -s worker.out ]]; do kill -0 $! && sleep 0.05; done
worker=$(cut -d ' ' -f 3 worker.out)
"$stagewise" serve chat=language_model --repository models --poll 5 --model-control "${daemon[@]}" \
  --grpc 127.0.0.1:0 --api-keys keys.txt --workers "$worker" --max-queue 9 --max-connections 9 \
  --max-body 1MiB --max-buffered 9MiB --client-timeout 9 --idle-timeout 9 --sequence-idle 9 \
  >server.out 2>server.log &
started=($! "${started[@]}")
until [[ -s server.out ]]; do kill -0 $! && sleep 0.05; done
ask() {
  curl --silent --fail --noproxy '*' -H 'Authorization: Bearer secret' \
    "$(grep -o 'http://[^ ]*' server.out)$1" "${@:2}"
}
for route in / /v2 /v2/health/{live,ready} /v2/models/{stats,net,net/{ready,config,stats,versions/3}} \
  /v1/models{,/chat}; do
  ask "$route" >answer
done
for route in index models/net/{unload,load}; do
  ask "/v2/repository/$route" -d '{}'
done
ask /v1/completions -d '{"model": "chat", "prompt": "Hi", "priority": -1}' | grep model_version
ask /v1/chat/completions -d '{"model": "chat", "messages": [{"role": "user", "content": "Hi"}],
  "max_tokens": 2, "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "ignore_eos": true}' | grep usage
grep '"time".*"level".*"message".*"request".*"status":200' server.log >answer
stage=(stage_{requests_total,failures_total,queue_depth,waiting_seconds,busy_seconds})
until ask /metrics >metrics && grep -q worker_stage metrics; do sleep 0.1; done
for name in connections buffered_bytes sequences load_failures_total responses_total requests_total \
  request_seconds queue_places model_ready replays_total "${stage[@]}" "${stage[@]/#/worker_}" worker_up \
  worker_weight_bytes_sent_total generations_{running,waiting} {prompt,cached,generated}_tokens_total \
  preemptions_total cache{,_used}_bytes time_{to_first_token,between_tokens}_seconds build_info; do
  grep "^# TYPE stagewise_$name " metrics
done
"$stagewise" status --workers "$worker" --silence 9 --json >workers.json
for key in address state version protocol uptime_seconds threads load {resident,free}_bytes backends \
  pipelines name title stages runs failures waiting; do
  grep "\"$key\":" workers.json
done
curl --silent --noproxy '*' "$(grep -o '[^ ]*$' worker.out)/metrics" >metrics
for name in worker_pipelines "${stage[@]}"; do
  grep "^# TYPE stagewise_$name " metrics
done
