# What main.cpp does, without code. It needs an ImageNet classifier beside it.
#
#   stagewise run pipeline.yaml photos/ --labels labels.txt
stagewise: 1
inputs: [photo]
modules:
  decode: {use: decode_image, inputs: {file: photo}}
  fit: {use: prepare_image, inputs: {image: decode.image}}
  classify: {model: model.onnx, inputs: {image: fit.tensor}}
outputs: {logits: classify.logits}
