#!/usr/bin/env bash
# serving.sh PROGRAM: the flags, routes, keys and metrics of release 0.2's server and workers.
set -euxo pipefail
stagewise=$1
# shellcheck source=tests/compatibility/0.2/has_keys.sh
source has_keys.sh
out=$(mktemp -d)
started=()
trap 'kill "${started[@]}"; wait; rm -rf "$out"' EXIT
cp -r stored/. "$out"
mkdir -p "$out/served/net/3"
cp ../0.1/model.onnx "$out/served/net/3"
cd "$out"
export XDG_CACHE_HOME=$out/cache
echo secret >keys.txt

# start NAME ARGUMENT...: returns when NAME.out has its addresses.
start() {
  "$stagewise" "${@:2}" --http 127.0.0.1:0 --log-level debug --log-format json --drain 9 \
    >"$1.out" 2>"$1.log" &
  started=($! "${started[@]}")
  until [[ -s $1.out ]]; do
    kill -0 $! || { cat "$1.log" && exit 1; }
    sleep 0.05
  done
}

fetch() {
  curl --silent --show-error --fail-with-body --noproxy '*' -H 'Authorization: Bearer secret' "$@"
}

ask() {
  fetch "$http$1" "${@:2}" --output answer
}

# call METHOD MESSAGE: over gRPC, with a message of under 256 bytes in printf's escapes.
call() {
  printf '%b' "$2" >message
  { printf '%b' "\0\0\0\0\x$(printf %02x "$(wc -c <message)")" && cat message; } >frame
  fetch --http2-prior-knowledge -H 'Content-Type: application/grpc' -H 'TE: trailers' \
    --data-binary @frame "$grpc/inference.GRPCInferenceService/$1" --dump-header head --output answer
  grep '^grpc-status: 0' head
}

has_metrics() {
  for name in "$@"; do
    grep -q "^# TYPE $name " answer
  done
}

# has_labels METRIC LABEL...
has_labels() {
  for label in "${@:2}"; do
    grep -q -E "^stagewise_$1\{(.*,)?$label=" answer
  done
}

"$stagewise" keys cluster
tls=(--tls-cert cluster/certificate.pem --tls-key cluster/key.pem)
start worker worker --listen 127.0.0.1:0 --keys cluster --cache-size 0 --api-keys keys.txt "${tls[@]}"
worker=$(cut -d ' ' -f 3 worker.out)
start server serve chat=language_model --repository served --poll 5 --model-control \
  --grpc 127.0.0.1:0 --api-keys keys.txt --workers "$worker" --keys cluster --max-queue 9 \
  --max-connections 9 --max-body 1MiB --max-buffered 9MiB --client-timeout 60 --idle-timeout 60 \
  --sequence-idle 60 --weights f32 --context 99 --cache-size 1MiB --cache-type f32
http=$(grep -o 'http://[^ ]*' server.out)
grpc=http$(grep -o '://[^ ]*$' server.out)

# KServe's protocol over HTTP.
for route in / /v2/health/{live,ready} /v2/models/{stats,net/ready} \
  /v2/models/net/versions/3{,/ready,/config,/stats} /v1/models/chat; do
  ask "$route"
done
ask /v2 -H 'X-Request-Id: mine' --dump-header head
has_keys answer name version extensions
grep -i '^x-request-id: mine' head
ask /v2/models/net
has_keys answer name versions platform inputs outputs datatype shape
ask /v2/models/scale/config
has_keys answer name platform backend max_batch_size input output data_type dims optional \
  dynamic_batching max_queue_delay_microseconds
ask /v2/models/net/stats
has_keys answer model_stats name version last_inference {inference,execution}_count inference_stats \
  success fail queue compute_{input,infer,output} cache_{hit,miss} count ns batch_stats
ask /v2/repository/models/net/unload -d '{}'
ask /v2/repository/index -d '{}'
has_keys answer name version state reason
ask /v2/repository/models/net/load -d '{}'

x='"name": "x", "datatype": "FP32", "shape": [1, 3]'
for model in net net/versions/3; do
  ask "/v2/models/$model/infer" -d '{"id": "a", "parameters": {"priority": 1, "timeout": 60000000},
    "inputs": [{'"$x"', "data": [-1, 1, 2]}], "outputs": [{"name": "y"}]}'
  has_keys answer model_name model_version id outputs name datatype shape
  grep -F '"data":[0,3,5]' answer
done
# The floats 0, 1 and 2 give 1, 3 and 5.
floats='\0\0\0\0\0\0\x80\x3f\0\0\0\x40'
ends_with_results() {
  tail -c 12 answer | cmp - <(printf '\0\0\x80\x3f\0\0\x40\x40\0\0\xa0\x40')
}
json='{"inputs": [{'$x', "parameters": {"binary_data_size": 12}}],
  "outputs": [{"name": "y", "parameters": {"binary_data": true}}]}'
printf '%s%b' "$json" "$floats" | gzip >body
ask /v2/models/net/infer -H "Inference-Header-Content-Length: ${#json}" -H 'Content-Encoding: gzip' \
  --data-binary @body
ends_with_results
for edge in start end; do
  ask /v2/models/total/infer -d '{"parameters": {"sequence_id": 7, "sequence_'$edge'": true},
    "inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [2]}]}'
done
grep -F '"data":[4]' answer
[[ $(ask /v2/models/none --write-out '%{http_code}') == 404 ]]
has_keys answer error

# And over gRPC.
for method in Server{Live,Ready,Metadata} RepositoryIndex; do
  call "$method" ''
done
for method in Model{Ready,Metadata,Config,Statistics}; do
  call "$method" '\x0a\x03net'
done
for method in RepositoryModel{Unload,Load}; do
  call "$method" '\x12\x03net'
done
for method in Model{,Stream}Infer; do
  call "$method" '\x0a\x03net\x2a\x0d\x0a\x01x\x12\x04FP32\x1a\x02\x01\x03\x3a\x0c'"$floats"
  ends_with_results
done

# OpenAI's routes.
ask /v1/models
has_keys answer object data id created owned_by model_version
[[ $(ask /v1/models/none --write-out '%{http_code}') == 404 ]]
has_keys answer error message type param code
shared=(object model model_version id created choices index finish_reason logprobs usage
  {prompt,completion,total,cached}_tokens prompt_tokens_details)
sampling='"model": "chat", "temperature": 1, "top_p": 0.9, "presence_penalty": 0.1, "seed": 1, "n": 2,
  "frequency_penalty": 0.1, "stop": ["never"], "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1,
  "ignore_eos": true, "user": "me"'
ask /v1/completions -d '{'"$sampling"', "prompt": "Hi", "max_tokens": 2, "logprobs": 1, "priority": -1}'
has_keys answer "${shared[@]}" text tokens token_logprobs top_logprobs text_offset
ask /v1/completions -d '{"model": "chat", "prompt": [72, 105], "max_tokens": 1, "echo": true}'
grep -F '"text":"Hi' answer
chat=$sampling', "messages": [{"role": "developer", "content": [{"type": "text", "text": "Quiet"}]},
  {"role": "user", "content": "Hi", "name": "me"}], "chat_template_kwargs": {}'
ask /v1/chat/completions -d '{'"$chat"', "max_completion_tokens": 2, "logprobs": true,
  "top_logprobs": 1, "service_tier": "flex"}'
has_keys answer "${shared[@]}" message role content token logprob bytes top_logprobs
ask /v1/chat/completions -d '{'"$chat"', "max_tokens": 2, "stream": true,
  "stream_options": {"include_usage": true}}'
has_keys answer "${shared[@]}" delta role content
grep -F 'data: [DONE]' answer
for more in '"encoding_format": "float", "truncate": true' \
  '"encoding_format": "base64", "truncate_prompt_tokens": -1'; do
  ask /v1/embeddings -d '{"model": "embed", "input": ["a cat"], "dimensions": 8, '"$more}"
  has_keys answer object model model_version usage {prompt,total}_tokens data index embedding
done
for route in /v{1,2}/rerank; do
  ask "$route" -d '{"model": "rank", "query": "cat", "documents": ["a dog", {"text": "a cat"}],
    "top_n": 1, "return_documents": true, "truncate": false}'
  has_keys answer object model model_version id usage results index relevance_score document text
done

# The log, the metrics with their labels, and a worker's status.
has_keys server.log time level message request client method path status seconds id
stage=(stage_{requests_total,failures_total,queue_depth,waiting_seconds,busy_seconds})
process=(stagewise_build_info process_{resident_memory_bytes,cpu_seconds_total,open_fds,threads})
until grep -q worker_stage answer; do
  sleep 0.1
  ask /metrics
done
has_metrics "${process[@]}" "${stage[@]/#/stagewise_}" "${stage[@]/#/stagewise_worker_}" \
  stagewise_{connections,buffered_bytes,sequences,load_failures_total,responses_total} \
  stagewise_{requests_total,request_seconds,queue_places,model_ready,replays_total} \
  stagewise_worker_{up,weight_bytes_sent_total} stagewise_generations_{running,waiting} \
  stagewise_{{prompt,cached,generated}_tokens_total,preemptions_total,cache{,_used}_bytes} \
  stagewise_time_{to_first_token,between_tokens}_seconds
has_labels responses_total protocol status
has_labels requests_total model version status
has_labels worker_stage_requests_total model version worker stage

"$stagewise" status --workers "$worker" --keys cluster --silence 9 --json >answer
has_keys answer address state version protocol uptime_seconds threads load {resident,free}_bytes \
  backends pipelines name title stages runs failures waiting
# The cluster's certificate names no host.
http=https://$(grep -o '[^ /]*$' worker.out)
for route in /v2/health/{live,ready} /metrics; do
  ask "$route" --insecure
done
has_metrics "${process[@]}" stagewise_worker_pipelines "${stage[@]/#/stagewise_}"
has_labels stage_requests_total pipeline stage

start open serve served/net/3/model.onnx --grpc 127.0.0.1:0 --no-auth "${tls[@]}"
http=$(grep -o 'https://[^ ]*' open.out)
ask /v2/health/ready --insecure
start plain worker --listen 127.0.0.1:0 --cache-size 0 --no-auth
