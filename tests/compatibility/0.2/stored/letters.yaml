stagewise: 1
inputs: [x]
modules:
  copies:
    python: letters:repeat
    folder: functions
    with: {times: 2}
    takes: {x: bytes}
    gives: {y: bytes}
    fan_out: true
    inputs: {x: x}
  all: {gather: {y: {type: uint8, shape: [2]}}, inputs: {y: copies.y}}
outputs: {y: all.y}
