stagewise: 1
inputs: [file]
modules:
  picture: {use: decode_image, inputs: {file: file}}
outputs: {image: picture.image}
