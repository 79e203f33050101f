stagewise: 1
inputs: [text]
modules:
  words: {use: tokenize, with: {tokenizer: served/embed/tokenizer.json}, inputs: {text: text}}
outputs: {ids: words.input_ids}
