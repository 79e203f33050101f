#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <unistd.h>

#include "graph/base/mapped.hpp"
#include "libpipeline/python/native/options.hpp"

namespace stagewise::python {
namespace {

/// Holds a model or a stream. Ending one involves the runtime's threads, so it must not happen
/// under the interpreter's lock, nor in a forked child that lacks them.
template <typename Object>
struct Owner {
  explicit Owner(Object own) : object(std::make_unique<Object>(std::move(own))) {}
  Owner(Owner&& other) noexcept = default;
  Owner& operator=(Owner&& other) = delete;
  ~Owner() {
    if (process != getpid()) {
      [[maybe_unused]] const Object* const leaked = object.release();
    } else if (object) {
      const Unlocked unlocked;
      object.reset();
    }
  }

  std::unique_ptr<Object> object;
  pid_t process = getpid();
};
using HeldModel = Owner<LanguageModel>;
using HeldStream = Owner<TokenStream>;

Prompt prompt_of(nb::handle given) {
  if (nb::isinstance<nb::bytes>(given)) {
    const auto text = nb::borrow<nb::bytes>(given);
    return std::string(text.c_str(), text.size());
  }
  if (std::vector<std::int32_t> ids; nb::try_cast(given, ids)) {
    return ids;
  }
  if (std::vector<std::pair<std::string, std::string>> pairs; nb::try_cast(given, pairs)) {
    return mapped(pairs, [](const auto& pair) { return ChatMessage{pair.first, pair.second}; });
  }
  throw nb::type_error(
      "a prompt must be text, token ids, or messages whose role and content are text");
}

HeldModel open_language_model(const std::filesystem::path& folder, const nb::dict& own,
                              const nb::dict& others) {
  const LanguageOptions language = language_options(own);
  const Options options = pipeline_options(others);
  const Unlocked unlocked;
  return HeldModel(LanguageModel(folder, language, options));
}

/// `work` gets the object, and runs without the lock.
template <typename Object>
auto unlocked_with(const Owner<Object>& owner, const auto& work) {
  const Unlocked unlocked;
  return std::invoke(work, *owner.object);
}

std::optional<Token> next_token(const HeldStream& stream) {
  const auto ready = std::make_shared<std::promise<void>>();
  const std::future<void> future = ready->get_future();
  stream.object->when_ready([ready] { ready->set_value(); });
  wait_for(future);
  return unlocked_with(stream, &TokenStream::next);
}

void call_when_ready(const HeldStream& stream, nb::handle callback) {
  stream.object->when_ready([held = hold(callback)] {
    try {
      const Locked locked;
      call(held, nb::make_tuple());
    } catch (const Error&) {
      return;  // The interpreter has been left.
    }
  });
}

void bind_results(nb::module_& module) {
  nb::class_<Token>(module, "Token", "One generated token.")
      .def_ro("id", &Token::id)
      .def_ro("text", &Token::text)
      .def_ro("logprob", &Token::logprob)
      .def_ro("alternatives", &Token::alternatives);
  const auto reason = [](const Generation& generation) {
    return generation.finish_reason == FinishReason::Stop ? "stop" : "length";
  };
  nb::class_<Generation>(module, "Generation",
                         "All that a language model has generated for one prompt.")
      .def_ro("prompt_ids", &Generation::prompt_ids)
      .def_ro("prompt_logprobs", &Generation::prompt_logprobs)
      .def_ro("tokens", &Generation::tokens)
      .def_prop_ro("ids", [](const Generation& all) { return mapped(all.tokens, &Token::id); })
      .def_ro("text", &Generation::text)
      .def_prop_ro("finish_reason", reason)
      .def_ro("seed", &Generation::seed)
      .def_ro("cached_tokens", &Generation::cached_tokens);
  using Counts = GenerationMetrics;
  nb::class_<Counts>(module, "GenerationMetrics",
                     "What a language model has counted since it was loaded.")
      .def_ro("running", &Counts::running)
      .def_ro("waiting", &Counts::waiting)
      .def_ro("prompt_tokens", &Counts::prompt_tokens)
      .def_ro("cached_tokens", &Counts::cached_tokens)
      .def_ro("generated_tokens", &Counts::generated_tokens)
      .def_ro("steps", &Counts::steps)
      .def_ro("computed_tokens", &Counts::computed_tokens)
      .def_ro("preemptions", &Counts::preemptions)
      .def_ro("rebuilds", &Counts::rebuilds)
      .def_ro("cache_bytes", &Counts::cache_bytes)
      .def_ro("cache_used_bytes", &Counts::cache_used_bytes)
      .def_ro("cache_peak_bytes", &Counts::cache_peak_bytes)
      .def_ro("cache_kept_bytes", &Counts::cache_kept_bytes)
      .def_ro("time_to_first_token", &Counts::time_to_first_token)
      .def_ro("time_between_tokens", &Counts::time_between_tokens);
}

}  // namespace

void bind_generation(nb::module_& module) {
  bind_results(module);
  nb::class_<HeldStream>(module, "TokenStream")
      .def("next", next_token)
      .def("when_ready", call_when_ready)
      .def("result", [](const HeldStream& own) { return unlocked_with(own, &TokenStream::result); })
      .def("cancel", [](const HeldStream& own) { own.object->cancel(); });

  const auto stream = [](const HeldModel& own, nb::handle given, const nb::dict& keywords) {
    const Prompt prompt = prompt_of(given);
    const GenerateOptions options = generate_options(keywords);
    return HeldStream(
        unlocked_with(own, [&](const auto& model) { return model.stream(prompt, options); }));
  };
  const auto encode = [](const HeldModel& own, nb::handle given) {
    return unlocked_with(own,
                         [prompt = prompt_of(given)](auto& model) { return model.encode(prompt); });
  };
  const auto decode = [](const HeldModel& own, const std::vector<std::int32_t>& ids) {
    return own.object->decode(ids);
  };
  const auto with_address = [](auto member) {
    return [member](const HeldModel& own, const std::string& address) {
      unlocked_with(own, [&](const LanguageModel& model) { (model.*member)(address); });
    };
  };
  nb::class_<HeldModel>(module, "LanguageModel")
      .def_static("open", open_language_model)
      .def("stream", stream)
      .def("encode", encode)
      .def("decode", decode)
      .def("context", [](const HeldModel& own) { return own.object->context(); })
      .def("vocabulary", [](const HeldModel& own) { return own.object->vocabulary(); })
      .def("add_worker", with_address(&LanguageModel::add_worker))
      .def("remove_worker", with_address(&LanguageModel::remove_worker))
      .def("metrics", [](const HeldModel& own) { return own.object->metrics(); })
      .def("hosts", [](const HeldModel& own) { return unlocked_with(own, &LanguageModel::hosts); })
      .def("start_profiling",
           [](const HeldModel& own, nb::handle detail) {
             own.object->start_profiling(profile_detail(detail));
           })
      .def("report",
           [](const HeldModel& own) { return unlocked_with(own, &LanguageModel::report); });
}

}  // namespace stagewise::python
