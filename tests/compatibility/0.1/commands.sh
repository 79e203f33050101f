#!/usr/bin/env bash
# commands.sh PROGRAM: a user's script for release 0.1.
set -euxo pipefail
stagewise=$1
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

y='{"input":"x.npy","outputs":{"y":[[0.0,3.0,5.0]]}}'
[[ $("$stagewise" run model.onnx x.npy -o - --plan plan.json --report "$out/report.json") == "$y" ]]
[[ $("$stagewise" run model.onnx x.npy -o - --stages 2 --cut scaled --threads 2 --in-flight 2 \
  --in-flight-bytes 1MiB --executor linear --backend cpu --place Relu=cpu --precision f32 \
  --low-memory --timeout 100) == "$y" ]]
[[ $("$stagewise" run model.onnx --inputs scaled --outputs shifted -i scaled=x.npy -o -) == \
  '{"input":null,"outputs":{"shifted":[[0.0,2.0,3.0]]}}' ]]
[[ $("$stagewise" run pipeline.yaml x.npy x.npy -o - | tail -n 1) == \
  '{"input":"x.npy","outputs":{"best":[[22.0]],"count":[[7.0,7.0,7.0]]}}' ]]
"$stagewise" run model.onnx x.npy -o "$out/results" --resume
[[ -s $out/results/x.npz ]]

"$stagewise" verify model.onnx --shape x=2x3
"$stagewise" bench model.onnx x.npy --seconds 0.01 --json >"$out/bench.json"
"$stagewise" plan model.onnx --stages 2 --json --export "$out/parts" >"$out/stages.json"
"$stagewise" plan model.onnx --measure --seconds 0.01 --hosts hosts.yaml --goal latency -o "$out/plan.json"
"$stagewise" backends --json >"$out/backends.json"
"$stagewise" keys "$out/keys"

# What reads these may count on each key that they had.
keys() {
  grep -o '"[a-z_0-9]*":' "$1" | sort -u
}
for file in report.json bench.json stages.json backends.json; do
  [[ -z $(comm -23 <(keys "$file") <(keys "$out/$file")) ]]
done
