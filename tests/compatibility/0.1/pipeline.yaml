# model.onnx is y = relu(x * w + b), with w = 2 and b = 1, through the tensors scaled and shifted.
stagewise: 1
options: {threads: 2, in_flight: 8, in_flight_bytes: 64 MiB, precision: f32, low_memory: false, backends: [cpu]}
inputs:
  x: {type: float32, shape: [any, 3]}
modules:
  first: {model: model.onnx, plan: plan.json, inputs: {x: x}}
  second:
    model: model.onnx
    from: [scaled]
    to: [shifted]
    concurrency: 1
    batch: {size: 2, delay_ms: 1, inputs: {scaled: {axis: 0}}}
    inputs: {scaled: first.y}
  counter: {model: model.onnx, cuts: [shifted], place: {Relu: cpu}}
  inner:
    inputs: {scores: second.shifted}
    pipeline:
      inputs: [scores]
      modules:
        best: {use: top_k, with: {k: 1}, runs_on: handler, inputs: {scores: scores}}
      outputs: {value: best.values}
state:
  - {from: counter.y, to: counter.x, initial: 1, shape: [1, 3]}
parameters:
  gain: {module: first, weights: [w]}
values: {gain: gain.npz}
outputs: {best: inner.value, count: counter.y}
