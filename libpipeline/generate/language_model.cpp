// The public classes, which are handles.

#include "libpipeline/generate/generator.hpp"
#include "libpipeline/report/assemble.hpp"

namespace stagewise {

TokenStream& TokenStream::operator=(TokenStream&& other) noexcept {
  TokenStream replaced(std::move(other));
  outbox_.swap(replaced.outbox_);
  return *this;
}

TokenStream::~TokenStream() {
  cancel();
}

std::optional<Token> TokenStream::next() {
  return outbox_->next();
}

Generation TokenStream::result() {
  return outbox_->result();
}

void TokenStream::when_ready(std::function<void()> callback) {
  outbox_->when_ready(std::move(callback));
}

void TokenStream::cancel() {
  if (outbox_) {
    outbox_->cancel();
  }
}

LanguageModel::LanguageModel(const std::filesystem::path& folder, const LanguageOptions& language,
                             const Options& options)
    : generator_(std::make_shared<Generator>(folder, language, options)) {}

TokenStream LanguageModel::stream(const Prompt& prompt, const GenerateOptions& options) const {
  return TokenStream(generator_->start(prompt, options));
}

Generation LanguageModel::generate(const Prompt& prompt, const GenerateOptions& options,
                                   const std::function<void(const Token&)>& callback) const {
  TokenStream tokens = stream(prompt, options);
  for (std::optional<Token> token; callback && (token = tokens.next());) {
    callback(*token);
  }
  return tokens.result();
}

std::vector<std::int32_t> LanguageModel::encode(const Prompt& prompt) const {
  return generator_->encode(prompt);
}

std::string LanguageModel::decode(const std::vector<std::int32_t>& ids) const {
  return generator_->files.tokenizer->decode(ids);
}

std::int64_t LanguageModel::context() const {
  return generator_->files.context;
}

std::int64_t LanguageModel::vocabulary() const {
  return generator_->steps.vocabulary();
}

GenerationMetrics LanguageModel::metrics() const {
  return generator_->engine->metrics();
}

std::vector<HostInfo> LanguageModel::hosts() const {
  return generator_->steps.pipeline().hosts();
}

void LanguageModel::add_worker(const std::string& address) const {
  generator_->steps.pipeline().add_worker(address);
}

void LanguageModel::remove_worker(const std::string& address) const {
  generator_->steps.pipeline().remove_worker(address);
}

void LanguageModel::start_profiling(ProfileDetail detail) const {
  generator_->steps.pipeline().start_profiling(detail);
}

Report LanguageModel::report() const {
  Report report = generator_->steps.pipeline().report();
  report.generation = metrics();
  // What helps a pipeline of independent requests does not help steps that wait for each other.
  std::erase_if(report.verdict.advice, std::not_fn(is_about_a_loss));
  return report;
}

}  // namespace stagewise
