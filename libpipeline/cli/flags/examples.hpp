#pragma once

/// The ends of the pages of help.
namespace stagewise::cli {

inline constexpr const char* overview = R"(Examples:
  stagewise run resnet50.onnx photos/ -o out/ --stages 4
  stagewise bench resnet50.onnx --stages 4
  stagewise plan resnet50.onnx --stages 4
  stagewise generate SmolLM2-360M-Instruct/ --chat "Why is the sky blue?"
  stagewise serve resnet50.onnx chat=SmolLM2-360M-Instruct/
  stagewise run resnet50.onnx photos/ -o out/ --backend cuda,cpu --precision f16
  stagewise run resnet50.onnx photos/ -o out/ --workers a:7000,b:7000 --keys keys/
  stagewise status --workers a:7000,b:7000 --keys keys/

`stagewise COMMAND --help` has each command's options and more examples.)";

inline constexpr const char* run_examples = R"(Examples:
  stagewise run resnet50.onnx photos/ -o out/ --stages 4
  stagewise run resnet50.onnx photos/ -o out/ --resume
  stagewise run resnet50.onnx cat.jpg --labels imagenet.txt
  stagewise run detector.onnx frames/ -o out/ --stretch --bgr --mean 0 --std 1
  stagewise run encoder.onnx -i input_ids=ids.npy -i attention_mask=mask.npy
  stagewise run encoder.onnx texts/ --outputs embedding -o embeddings.npy
  ffmpeg -i clip.mp4 -f rawvideo -pix_fmt rgb24 - | stagewise run detect.yaml --video 1280x720 -o -)";

inline constexpr const char* bench_examples = R"(Examples:
  stagewise bench resnet50.onnx --stages 4 --seconds 10
  stagewise bench resnet50.onnx --in-flight 1
  stagewise bench resnet50.onnx --stages 4 --report report.html
  stagewise bench encoder.onnx --shape input_ids=1x128 --shape attention_mask=1x128 --json
  stagewise bench SmolLM2-360M-Instruct/ --weights q4 --prompt-tokens 16 --streams 8)";

inline constexpr const char* generate_examples = R"(Examples:
  stagewise generate SmolLM2-360M-Instruct/ --chat "Why is the sky blue?" --weights q4
  stagewise generate SmolLM2-360M-Instruct/
  stagewise generate model/ "Once upon a time" "It was night" --temperature 0.8 --seed 1 --json
  stagewise generate model/ --chat "Tell a story" --workers a:7000,b:7000 --keys keys/)";

inline constexpr const char* serve_examples = R"(Examples:
  stagewise serve resnet50.onnx chat=SmolLM2-360M-Instruct/ embed=all-MiniLM-L6-v2/
  stagewise serve --repository models/ --workers a:7000,b:7000 --keys keys/
  stagewise serve detect.yaml --http 0.0.0.0:8443 --api-keys keys.txt --tls-cert c.pem --tls-key k.pem)";

inline constexpr const char* plan_examples = R"(Examples:
  stagewise plan resnet50.onnx --stages 4
  stagewise plan resnet50.onnx --cut relu_21 --json
  stagewise plan resnet50.onnx --measure --stages 4 -o plan.json
  stagewise plan resnet50.onnx --measure --hosts 8 --memory 64MiB
  stagewise plan resnet50.onnx --plan plan.json --export parts/)";

inline constexpr const char* verify_examples = R"(Examples:
  stagewise verify resnet50.onnx cat.jpg --stages 4
  stagewise verify encoder.onnx --shape input_ids=1x16 --shape attention_mask=1x16)";

inline constexpr const char* worker_examples = R"(Examples:
  stagewise worker --listen 127.0.0.1:7001 --threads 2
  stagewise worker --listen 0.0.0.0:7000 --keys keys/ --load libmine.so)";

}  // namespace stagewise::cli
