stagewise: 1
inputs: [x]
modules:
  strip: {python: "textwrap:dedent", takes: {x: str}, gives: {y: {type: str}}, fan_out: false, inputs: {x: x}}
outputs: {y: strip.y}
