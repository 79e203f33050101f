stagewise: 1
environment: {SOUND_RATE: , SOUND_WORKERS: ""}
options: {workers: "${SOUND_WORKERS}", keys: ""}
inputs: [file]
modules:
  sound:
    use: decode_audio
    with: {sample_rate: "${SOUND_RATE}", channels: 1, layout: nct}
    inputs: {file: file}
outputs: {samples: sound.samples}
