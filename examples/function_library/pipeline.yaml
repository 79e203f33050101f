stagewise: 1
inputs: [scores]
modules:
  louder:
    use: scale
    library: libmy_functions.so
    with: {factor: 10}
    inputs: {x: scores}
  top:
    use: top_k
    with: {k: 1}
    inputs: {scores: louder.y}
outputs:
  best: top.values
