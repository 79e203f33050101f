#include "libpipeline/python/native/options.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>

#include <algorithm>

#include "libpipeline/core/options.hpp"

namespace stagewise::python {
namespace {

constexpr double most_seconds = 1e9;

class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  /// Nothing where it is absent or None.
  template <typename T>
  std::optional<T> take(const char* key, std::string_view kind) {
    known_.emplace_back(key);
    if (!given_.contains(key) || given_[key].is_none()) {
      return std::nullopt;
    }
    const nb::object value = given_[key];
    if (T converted{}; nb::try_cast(value, converted)) {
      return converted;
    }
    throw nb::type_error(
        fmt::format("{} must be {}, and not {}", key, kind, nb::repr(value).c_str()).c_str());
  }

  template <typename T>
  void read(const char* key, T& target, std::string_view kind) {
    target = take<T>(key, kind).value_or(target);
  }
  void read(const char* key, int& target) { read(key, target, "an integer"); }
  void read(const char* key, std::int64_t& target) { read(key, target, "an integer"); }
  void read(const char* key, double& target) { read(key, target, "a number"); }
  void read(const char* key, bool& target) { read(key, target, "True or False"); }
  void read(const char* key, std::filesystem::path& target) { read(key, target, "a path"); }
  void read(const char* key, std::vector<int>& target) { read(key, target, "a list of integers"); }
  void read(const char* key, std::vector<std::string>& target) {
    read(key, target, "a list of strings");
  }
  void read(const char* key, std::map<std::string, std::string>& target) {
    read(key, target, "a dict of strings");
  }

  template <typename Duration>
  std::optional<Duration> duration(const char* key) {
    const auto seconds = take<double>(key, "a number of seconds");
    if (seconds && !(*seconds >= 0)) {
      throw nb::value_error(fmt::format("{} is {}, but must be 0 or more", key, *seconds).c_str());
    }
    return seconds ? std::optional(std::chrono::ceil<Duration>(
                         std::chrono::duration<double>(std::min(*seconds, most_seconds))))
                   : std::nullopt;
  }
  template <typename Count, typename Period>
  void read(const char* key, std::chrono::duration<Count, Period>& target) {
    target = duration<std::chrono::duration<Count, Period>>(key).value_or(target);
  }

  /// The words are in the order of the enumeration.
  template <typename Enum>
  std::optional<Enum> choice(const char* key, const std::vector<std::string>& words) {
    const auto word = take<std::string>(key, "a string");
    const auto found = std::ranges::find(words, word);
    if (word && found == words.end()) {
      throw nb::value_error(
          fmt::format("{} is {}, but must be one of {}", key, quote(*word), quote_all(words))
              .c_str());
    }
    return word ? std::optional(static_cast<Enum>(found - words.begin())) : std::nullopt;
  }

  /// For one where None means something.
  bool is_none(const char* key) const { return given_.contains(key) && given_[key].is_none(); }

  void require_all_known() const {
    for (const auto [key, value] : given_) {
      if (const std::string name = nb::str(key).c_str(); std::ranges::count(known_, name) == 0) {
        throw nb::type_error(
            fmt::format("there is no option {}; there are {}", quote(name), quote_all(known_))
                .c_str());
      }
    }
  }

 private:
  nb::dict given_;
  std::vector<std::string> known_;
};

void read_port(Keywords& given, BatchInput& port) {
  port.padding = given.take<double>("padding", "a number");
}

void read_port(Keywords& given, BatchOutput& port) {
  given.read("padded_like", port.padded_like, "the name of an input");
}

template <typename Port>
void read_ports(Keywords& batch, const char* key, std::map<std::string, Port>& ports) {
  std::map<std::string, nb::dict> entries;
  batch.read(key, entries, "a dict of dicts");
  for (const auto& [name, entry] : entries) {
    Keywords given(entry);
    const int axis = given.take<int>("axis", "an integer or None").value_or(0);
    ports[name].axis = given.is_none("axis") ? std::nullopt : std::optional(axis);
    read_port(given, ports[name]);
    given.require_all_known();
  }
}

template <typename AnyOptions>
void read_scheduling(Keywords& given, AnyOptions& options) {
  given.read("concurrency", options.concurrency);
  given.read("cores", options.cores);
  given.read("workers", options.workers);
  if (const auto entry = given.take<nb::dict>("batch", "a dict such as {'size': 16}")) {
    Keywords batch(*entry);
    batch.read("size", options.batching.size);
    batch.read("delay", options.batching.delay);
    read_ports(batch, "inputs", options.batching.inputs);
    read_ports(batch, "outputs", options.batching.outputs);
    batch.require_all_known();
  }
}

template <typename AnyOptions>
void read_cutting(Keywords& given, AnyOptions& options) {
  given.read("stages", options.stages);
  given.read("cuts", options.cuts);
  given.read("plan", options.plan);
  given.read("inputs", options.inputs);
  given.read("outputs", options.outputs);
  given.read("backends", options.backends);
  given.read("place", options.place);
}

void log_event(const std::string& sentence) try {
  const Locked locked;
  const nb::object logger = nb::module_::import_("logging").attr("getLogger")("stagewise");
  call(hold(logger.attr("warning")), nb::make_tuple("%s", sentence));
} catch (const Error&) {
  return;  // Nobody is left to tell.
}

}  // namespace

Options pipeline_options(const nb::dict& given) {
  Keywords keywords(given);
  Options options{.failover = {.on_event = log_event}};
  read_cutting(keywords, options);
  keywords.read("threads", options.threads);
  keywords.read("in_flight", options.in_flight);
  keywords.read("in_flight_bytes", options.in_flight_bytes);
  options.precision = keywords.choice<Precision>("precision", precision_names());
  keywords.read("low_memory", options.low_memory);
  keywords.read("workers", options.workers);
  keywords.read("keys", options.keys);
  keywords.read("budget", options.budget, "a string");
  keywords.read("local_fallback", options.failover.local_fallback);
  keywords.read("tries", options.failover.tries);
  keywords.read("silence", options.failover.silence);
  keywords.read("patience", options.failover.patience);
  keywords.require_all_known();
  return options;
}

nb::dict keywords_of(const Options& options) {
  const auto seconds = [](auto time) { return std::chrono::duration<double>(time).count(); };
  const auto unless_empty = [](const auto& value) {
    return value.empty() ? nb::none() : nb::cast(value);
  };
  nb::dict keywords;
  keywords["stages"] = options.stages;
  keywords["cuts"] = options.cuts;
  keywords["plan"] = unless_empty(options.plan);
  keywords["inputs"] = options.inputs;
  keywords["outputs"] = options.outputs;
  keywords["backends"] = options.backends;
  keywords["place"] = options.place;
  keywords["threads"] = options.threads;
  keywords["in_flight"] = options.in_flight;
  keywords["in_flight_bytes"] = options.in_flight_bytes;
  keywords["precision"] =
      precision_names()[static_cast<std::size_t>(options.precision.value_or(Precision()))];
  keywords["low_memory"] = options.low_memory;
  keywords["workers"] = options.workers;
  keywords["keys"] = unless_empty(options.keys);
  keywords["budget"] = unless_empty(options.budget);
  keywords["local_fallback"] = options.failover.local_fallback;
  keywords["tries"] = options.failover.tries;
  keywords["silence"] = seconds(options.failover.silence);
  keywords["patience"] = seconds(options.failover.patience);
  return keywords;
}

ModelOptions model_options(const nb::dict& given) {
  Keywords keywords(given);
  ModelOptions options;
  read_cutting(keywords, options);
  read_scheduling(keywords, options);
  keywords.require_all_known();
  return options;
}

FunctionOptions function_options(const nb::dict& given, FunctionOptions defaults) {
  Keywords keywords(given);
  read_scheduling(keywords, defaults);
  keywords.read("in_order", defaults.in_order);
  defaults.runs_on =
      keywords.choice<RunsOn>("runs_on", {"compute_thread", "blocking_thread", "handler"})
          .value_or(defaults.runs_on);
  keywords.require_all_known();
  return defaults;
}

RequestOptions request_options(const nb::dict& given) {
  Keywords keywords(given);
  RequestOptions options{.order = Order::Completion};
  keywords.read("outputs", options.outputs);
  keywords.read("into", options.into, "a dict of arrays");
  if (const auto timeout = keywords.duration<std::chrono::microseconds>("timeout")) {
    options.deadline = std::chrono::steady_clock::now() + *timeout;
  }
  options.when_full = keywords.choice<WhenFull>("when_full", {"wait", "refuse", "drop_oldest"})
                          .value_or(WhenFull::Wait);
  keywords.read("priority", options.priority);
  keywords.require_all_known();
  return options;
}

LanguageOptions language_options(const nb::dict& given) {
  Keywords keywords(given);
  LanguageOptions options;
  options.weights = keywords.choice<Weights>("weights", weights_names()).value_or(options.weights);
  keywords.read("context", options.context);
  keywords.read("cache_bytes", options.cache_bytes);
  if (const auto type = keywords.choice<int>("cache_type", {"f32", "f16"})) {
    options.cache_type = *type == 0 ? ElementType::Float32 : ElementType::Float16;
  }
  return options;
}

GenerateOptions generate_options(const nb::dict& given) {
  Keywords keywords(given);
  GenerateOptions options;
  keywords.read("max_tokens", options.max_tokens);
  keywords.read("temperature", options.temperature);
  keywords.read("top_k", options.top_k);
  keywords.read("top_p", options.top_p);
  keywords.read("min_p", options.min_p);
  keywords.read("repetition_penalty", options.repetition_penalty);
  keywords.read("presence_penalty", options.presence_penalty);
  keywords.read("frequency_penalty", options.frequency_penalty);
  options.seed = keywords.take<std::uint64_t>("seed", "an integer from 0 on");
  keywords.read("stop", options.stop);
  keywords.read("ignore_eos", options.ignore_eos);
  options.logprobs = keywords.take<int>("logprobs", "an integer");
  keywords.read("prompt_logprobs", options.prompt_logprobs);
  keywords.read("priority", options.priority);
  keywords.require_all_known();
  return options;
}

ProfileDetail profile_detail(nb::handle word) {
  if (word.equal(nb::str("kernels"))) {
    return ProfileDetail::Kernels;
  }
  if (word.equal(nb::str("stages"))) {
    return ProfileDetail::Stages;
  }
  throw nb::value_error(
      fmt::format("detail is {}, but must be 'kernels' or 'stages'", nb::repr(word).c_str())
          .c_str());
}

}  // namespace stagewise::python
