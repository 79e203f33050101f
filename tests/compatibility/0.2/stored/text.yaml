stagewise: 1
inputs: [text, states]
modules:
  words:
    use: tokenize
    with: {tokenizer: language_model/tokenizer.json, max_length: 8, pairs: true}
    inputs: {text: text, text_pair: text}
  mean:
    use: pool
    with: {mode: mean, normalize: true}
    inputs: {hidden_state: states, attention_mask: words.attention_mask}
  write:
    use: generate
    with:
      model: language_model
      weights: q4
      context: 99
      cache_size: 1MiB
      stages: 2
      chat: true
      system: Quiet
      max_tokens: 4
      temperature: 1
      top_k: 9
      top_p: 0.9
      min_p: 0.01
      repetition_penalty: 1.1
      seed: 1
      stop: never
    inputs: {prompt: text}
outputs: {ids: words.input_ids, types: words.token_type_ids, mean: mean.embedding, answer: write.text}
