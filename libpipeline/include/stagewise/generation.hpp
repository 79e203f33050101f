#pragma once

#include <variant>

#include <stagewise/pipeline.hpp>

/// Generating text with a language model, on this machine or cut over workers.
namespace stagewise {

enum class Weights : std::uint8_t { AsStored, Float32, BFloat16, Q8, Q4 };

/// A 0 leaves the choice to Stagewise.
struct LanguageOptions {
  /// What a folder of safetensors is converted to. An ONNX model stays as it is.
  Weights weights = Weights::AsStored;
  /// The most tokens in a sequence, prompt included; by default the model's own limit.
  std::int64_t context = 0;
  /// The bound on the cached keys and values, over all stages. By default it is 16 contexts' worth,
  /// or a quarter of the free memory if that is less.
  std::int64_t cache_bytes = 0;
  /// Float32 or Float16; by default the first if all weights are float32.
  ElementType cache_type = ElementType::Undefined;
};

struct ChatMessage {
  std::string role;
  std::string content;
};

/// Text as it is, a conversation for the model's chat template, or token ids.
using Prompt = std::variant<std::string, std::vector<ChatMessage>, std::vector<std::int32_t>>;

struct GenerateOptions {
  /// With 0, only the context limits it.
  std::int64_t max_tokens = 0;
  /// With 0, the likeliest token is taken.
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  /// Divides the logits of the tokens in the prompt and in the text so far.
  double repetition_penalty = 1;
  /// Subtracted from the logits of generated tokens: once, and for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// By default a random one, which the result tells.
  std::optional<std::uint64_t> seed = {};
  /// The text ends before the first of these.
  std::vector<std::string> stop = {};
  bool ignore_eos = false;
  /// Asks for each token's log-probability, and for so many of the likeliest, up to 20.
  std::optional<int> logprobs = {};
  /// Asks for the log-probabilities of the prompt's tokens, from the second on.
  bool prompt_logprobs = false;
  /// A higher one goes first, for room in the cache and for the rows of each step.
  int priority = 0;
};

struct Token {
  std::int32_t id = 0;
  /// What it adds to the text, in whole characters. Text that may begin a stop string comes with a
  /// later token, so this may be empty.
  std::string text;
  /// Where asked for: of the model's own distribution, before penalties and temperature.
  float logprob = 0;
  std::vector<std::pair<std::int32_t, float>> alternatives;
};

enum class FinishReason : std::uint8_t {
  /// At an end-of-text token or a stop string.
  Stop,
  Length,
};

struct Generation {
  std::vector<std::int32_t> prompt_ids;
  std::vector<float> prompt_logprobs;
  /// With the one that ended the text.
  std::vector<Token> tokens;
  std::string text;
  FinishReason finish_reason = FinishReason::Stop;
  std::uint64_t seed = 0;
  /// How many of the prompt's tokens were in the cache already.
  std::int64_t cached_tokens = 0;
};

namespace detail {
class Generator;
class Outbox;
}  // namespace detail

/// One generation under way. It runs whether or not it is read. Destroying it cancels it.
class TokenStream {
 public:
  TokenStream(TokenStream&& other) noexcept = default;
  TokenStream& operator=(TokenStream&& other) noexcept;
  ~TokenStream();

  /// Waits for the next token, and gives nothing after the last. If the generation has failed or
  /// been cancelled, it throws that `Error` after the tokens that there were.
  std::optional<Token> next();
  /// Waits for the end, and throws likewise.
  Generation result();
  /// Has `callback` called once, on another thread, as soon as `next` would not wait. It must not
  /// throw.
  void when_ready(std::function<void()> callback);
  /// Any thread may call it. The sequence's share of the cache is free for others at once.
  void cancel();

 private:
  friend class LanguageModel;

  explicit TokenStream(std::shared_ptr<detail::Outbox> outbox) : outbox_(std::move(outbox)) {}

  std::shared_ptr<detail::Outbox> outbox_;
};

/// A loaded language model. Copies share it, and any number of threads may use it at once: their
/// sequences are then batched. On one kind of processor, a prompt and a seed give the same tokens
/// whatever the batch, the cuts and the workers that are lost. When the last copy goes, the
/// generations that are under way end as `Closed`.
class LanguageModel {
 public:
  /// Loads a folder from ONNX Runtime GenAI's builder, or a Hugging Face folder of safetensors.
  /// With workers it is cut over all of them, unless `options.stages` says otherwise.
  explicit LanguageModel(const std::filesystem::path& folder, const LanguageOptions& language = {},
                         const Options& options = {});

  /// Starts a generation. Throws for a prompt or options that are wrong, or that cannot fit.
  TokenStream stream(const Prompt& prompt, const GenerateOptions& options = {}) const;
  /// Likewise, and waits for its end. `callback` gets each token on this thread, and cancels the
  /// generation if it throws.
  Generation generate(const Prompt& prompt, const GenerateOptions& options = {},
                      const std::function<void(const Token&)>& callback = {}) const;

  std::vector<std::int32_t> encode(const Prompt& prompt) const;
  /// Special tokens are left out.
  std::string decode(const std::vector<std::int32_t>& ids) const;
  std::int64_t context() const;
  std::int64_t vocabulary() const;

  GenerationMetrics metrics() const;
  /// As for a `Pipeline`, whose requests are the steps. The report has `metrics()` too.
  std::vector<HostInfo> hosts() const;
  void add_worker(const std::string& address) const;
  void remove_worker(const std::string& address) const;
  void start_profiling(ProfileDetail detail = ProfileDetail::Kernels) const;
  Report report() const;

 private:
  std::shared_ptr<detail::Generator> generator_;
};

}  // namespace stagewise
