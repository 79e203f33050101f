# Finds the objects in a photo, cuts each out and classifies it. It needs two models beside it:
# FastestDet's ONNX file, and an ImageNet classifier such as ResNet-18.
#
#   stagewise run pipeline.yaml photos/ -o found.jsonl
stagewise: 1

inputs: [photo]

modules:
  decode:
    use: decode_image
    inputs: {file: photo}
  fit:
    use: prepare_image
    with: {size: 352, fit: stretch, channels: bgr, mean: 0, std: 1}
    inputs: {image: decode.image}
  detect:
    model: fastestdet.onnx
    inputs: {input.1: fit.tensor}
  candidates:
    use: decode_boxes
    with: {format: fastestdet, size: 352, threshold: 0.65}
    inputs: {raw: detect.758}
  hits:
    use: nms
    inputs: {boxes: candidates.boxes, scores: candidates.scores, classes: candidates.classes}
  original:
    use: restore_boxes
    inputs: {boxes: hits.boxes, mapping: fit.mapping}

  # From here to the gather, each module runs once for each hit.
  crop:
    use: crop
    inputs: {image: decode.image, boxes: original.boxes}
  fit_crop:
    use: prepare_image
    with: {size: 224, fit: stretch}
    inputs: {image: crop.image}
  classify:
    model: resnet18.onnx
    inputs: {image: fit_crop.tensor}
  best:
    use: top_k
    with: {k: 3, softmax: true}
    inputs: {scores: classify.logits}
  all:
    gather:
      kinds: {type: int64, shape: [1, 3]}
      chances: {type: float32, shape: [1, 3]}
    inputs: {kinds: best.indices, chances: best.values}

outputs:
  boxes: original.boxes
  scores: hits.scores
  classes: hits.classes
  kinds: all.kinds
  chances: all.chances
