#include "libpipeline/serve/monitor/status_page.hpp"

#include <algorithm>

#include "graph/base/text.hpp"
#include "libpipeline/generate/generator.hpp"
#include "libpipeline/report/forms.hpp"
#include "libpipeline/report/words.hpp"

namespace stagewise::serve {
namespace {

using Sample = StatusPage::Sample;
using Cells = std::vector<std::string>;

constexpr std::size_t samples_kept = 10;

// The page has no script, and its policy allows none.
constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5">
<title>Stagewise</title>
<style>
:root { color-scheme: light dark; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1000px; margin: 24px auto; padding: 0 24px; }
h1 { font-size: 22px; }
h2 { font-size: 17px; margin: 28px 0 8px; overflow-wrap: anywhere; }
small, dt, th { color: GrayText; font-size: 13px; font-weight: 400; }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 10px; }
dl div { background: #8882; border-radius: 8px; padding: 10px 14px; }
dd { margin: 0; font-size: 20px; font-weight: 600; }
table { border-collapse: collapse; width: 100%; margin: 10px 0; }
th, td { text-align: left; padding: 4px 12px 4px 0; border-bottom: 1px solid #8884; overflow-wrap: anywhere; }
</style>
)";

/// All text reaches the page through this.
std::string element(std::string_view tag, std::string_view text) {
  std::string html = fmt::format("<{}>", tag);
  for (const char letter : legible(text)) {
    html += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return html + fmt::format("</{}>", tag);
}

std::string table(const Cells& titles, const std::vector<Cells>& rows) {
  const auto row_of = [](std::string_view tag, const Cells& cells) {
    return "<tr>" + joined(mapped(cells, std::bind_front(element, tag)), "") + "</tr>\n";
  };
  return rows.empty() ? ""
                      : "<table>" + row_of("th", titles) +
                            joined(mapped(rows, std::bind_front(row_of, "td")), "") + "</table>\n";
}

Sample sample_of(ServedModel& model) {
  const bool generates = model.kind() == ModelKind::Language;
  return {Clock::now(), model.ledger().statistics(), model.pipeline().metrics().stages,
          generates ? model.generator().engine->metrics().generated_tokens : 0};
}

Histogram since(const Histogram& before, Histogram now) {
  std::ranges::transform(now.buckets, before.buckets, now.buckets.begin(), std::minus());
  now.sum_seconds -= before.sum_seconds;
  return now;
}

std::string mean_of(const Histogram& times) {
  return times.count() > 0 ? say_seconds(mean_seconds(times)) : "–";
}

/// What one model has done between two samples.
class Section {
 public:
  Section(ServedModel& model, Sample before)
      : model_(model), before_(std::move(before)), now_(sample_of(model)) {
    before_.stages.resize(now_.stages.size());
  }

  std::string html() const {
    const std::string title = element("h2", model_.name());
    const std::string about =
        fmt::format("version {} · {} · {}", model_.version(), name_of(model_.kind()),
                    model_.is_ready() ? "ready" : "not ready");
    return fmt::format("<section>{}{}<dl>{}</dl>\n{}{}</section>\n", title, element("small", about),
                       figures(), stage_table(), host_table());
  }

 private:
  std::string rate_of(std::uint64_t count) const {
    return fmt::format("{:.1f}", static_cast<double>(count) / seconds());
  }

  double seconds() const { return std::chrono::duration<double>(now_.time - before_.time).count(); }

  Histogram busy(std::size_t stage) const {
    return since(before_.stages[stage].busy, now_.stages[stage].busy);
  }

  /// The stage that has been busy for longest: lately, or else since the model was loaded.
  std::string bottleneck() const {
    std::pair<double, double> most;
    std::string found = "–";
    for (std::size_t stage = 0; stage < now_.stages.size(); ++stage) {
      if (const std::pair own(busy(stage).sum_seconds, now_.stages[stage].busy.sum_seconds);
          own > most) {
        most = own;
        found = fmt::format("stage {}", stage);
      }
    }
    return found;
  }

  std::string figures() const {
    const Histogram latency = since(before_.requests.latency, now_.requests.latency);
    const std::uint64_t answered = now_.requests.latency.count();
    const auto ended =
        sum_of<std::uint64_t>(now_.requests.requests, [](const auto& one) { return one.second; });
    std::vector<std::pair<std::string_view, std::string>> all{
        {"Requests a second", rate_of(latency.count())},
        {"99% within", latency.count() > 0 ? say_seconds(latency.quantile(0.99)) : "–"},
        {"In the queue", std::to_string(now_.requests.queued)},
        {"Answered / not", fmt::format("{} / {}", answered, ended - answered)},
        {"Bottleneck", bottleneck()}};
    if (model_.kind() == ModelKind::Language) {
      all.emplace(all.begin() + 1, "Tokens a second",
                  rate_of(now_.generated_tokens - before_.generated_tokens));
    }
    return joined(mapped(all,
                         [](const auto& one) {
                           return "<div>" + element("dt", one.first) + element("dd", one.second) +
                                  "</div>";
                         }),
                  "");
  }

  std::string stage_table() const {
    std::vector<Cells> rows;
    for (std::size_t stage = 0; stage < now_.stages.size(); ++stage) {
      std::vector<std::string> names;
      for (const HostInfo& host : hosts_) {
        if (host.is_up && std::ranges::count(host.stages, stage) > 0) {
          names.push_back(host.name);
        }
      }
      const StageInfo& info = model_.pipeline().plan().stages[stage];
      rows.push_back({std::to_string(stage), info.backend, std::to_string(info.nodes.size()),
                      hosts_.empty() ? "local" : joined(names, ", "),
                      fmt::format("{:.2f}", busy(stage).sum_seconds / seconds()),
                      mean_of(busy(stage)),
                      mean_of(since(before_.stages[stage].waiting, now_.stages[stage].waiting))});
    }
    return table({"Stage", "Backend", "Nodes", "Hosts", "Runs at once", "A run", "A wait"}, rows);
  }

  std::string host_table() const {
    return table({"Host", "State", "Threads"}, mapped(hosts_, [](const HostInfo& host) {
                   return Cells{host.name, host.is_up ? "up" : "down: " + host.problem,
                                std::to_string(host.threads)};
                 }));
  }

  ServedModel& model_;
  Sample before_;
  Sample now_;
  std::vector<HostInfo> hosts_ = model_.pipeline().hosts();
};

}  // namespace

void StatusPage::take_samples(const ModelStore& store) {
  const std::lock_guard lock(mutex_);
  std::erase_if(history_, [](const auto& entry) { return entry.first.expired(); });
  for (const auto& model : store.in_service()) {
    std::deque<Sample>& samples = history_[model];
    samples.push_back(sample_of(*model));
    if (samples.size() > samples_kept) {
      samples.pop_front();
    }
  }
}

Sample StatusPage::earlier_sample(const std::shared_ptr<ServedModel>& model) const {
  const std::lock_guard lock(mutex_);
  const auto found = history_.find(model);
  return found != history_.end() && found->second.size() == samples_kept
             ? found->second.front()
             : Sample{Clock::now() - (std::chrono::system_clock::now() - model->loaded_at())};
}

HttpResponse StatusPage::response(const Resources& resources) const {
  std::string html = std::string(page_start) + element("h1", "Stagewise " STAGEWISE_VERSION);
  html += element(
      "small", fmt::format("{}. Rates and times are of the last {} seconds.",
                           say_count(resources.traffic.connections, "connection"), samples_kept));
  for (const auto& model : resources.store.in_service()) {
    html += Section(*model, earlier_sample(model)).html();
  }
  std::vector<Cells> absent;
  for (const auto& [name, version, reason] : resources.store.index()) {
    if (!reason.empty()) {
      absent.push_back({name, version, reason});
    }
  }
  html += absent.empty() ? "" : element("h2", "Not in service");
  html += table({"Model", "Version", "Reason"}, absent);
  return {.body = std::move(html),
          .type = "text/html; charset=utf-8",
          .headers = {{"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'"},
                      {"Cache-Control", "no-store"}}};
}

}  // namespace stagewise::serve
