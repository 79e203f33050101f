// Which request under /v2 asks for what.

#include "libpipeline/serve/base/fields.hpp"
#include "libpipeline/serve/kserve/descriptions.hpp"
#include "libpipeline/serve/kserve/routes.hpp"

namespace stagewise::serve::kserve {
namespace {

/// NAME[/versions/VERSION][/ACTION]. It is read from its end, since a name may have slashes.
struct ModelPath {
  explicit ModelPath(std::string_view path) {
    const std::size_t slash = path.rfind('/');
    for (const std::string_view word : {"infer", "ready", "config", "stats", "load", "unload"}) {
      if (slash != std::string_view::npos && path.substr(slash + 1) == word) {
        action = word;
      }
    }
    path = path.substr(0, action.empty() ? path.size() : slash);
    constexpr std::string_view mark = "/versions/";
    const std::size_t place = path.rfind(mark);
    name = path.substr(0, place);
    version = place != std::string_view::npos ? path.substr(place + mark.size()) : "";
  }

  std::string name;
  std::string version;
  std::string_view action;
};

class HttpRoutes {
 public:
  HttpRoutes(Resources& resources, std::shared_ptr<HttpExchange> exchange)
      : resources_(resources), exchange_(std::move(exchange)) {}

  void serve(const std::string& path, Body body) const {
    constexpr std::string_view models = "/v2/models/";
    constexpr std::string_view repository = "/v2/repository/models/";
    if (path == "/v2/health/live") {
      exchange_->head().require_method("GET");
      exchange_->respond({.body = R"({"live":true})"});
    } else if (path == "/v2/health/ready") {
      get([](const Resources& resources) { return readiness(why_not_ready(resources)); });
    } else if (path == "/v2" || path == "/v2/") {
      get([](const Resources&) { return server_metadata(); });
    } else if (path == "/v2/models/stats") {
      get([](const Resources& resources) { return model_statistics(resources, "", ""); });
    } else if (path.starts_with(models)) {
      serve_model(ModelPath(path.substr(models.size())), std::move(body));
    } else if (path == "/v2/repository/index") {
      serve_index(std::move(body));
    } else if (path.starts_with(repository)) {
      serve_control(ModelPath(path.substr(repository.size())), std::move(body));
    } else {
      exchange_->head().refuse_path();
    }
  }

 private:
  static Json readiness(const std::string& problem) {
    if (!problem.empty()) {
      throw Refusal(Status::Unavailable, problem);
    }
    return {{"ready", true}};
  }

  void get(std::function<Json(const Resources&)> describe) const {
    exchange_->head().require_method("GET");
    resources_.inspect(*exchange_, [*this, describe = std::move(describe)] {
      exchange_->respond({.body = io::to_text(describe(resources_))});
    });
  }

  void serve_model(const ModelPath& path, Body body) const {
    if (path.action == "infer") {
      exchange_->head().require_method("POST");
      infer_http(resources_, exchange_, path.name, path.version, std::move(body));
    } else if (path.action.ends_with("load")) {
      exchange_->head().refuse_path();
    } else {
      get([path](const Resources& resources) {
        const std::shared_ptr<ServedModel> model = resources.store.find(path.name, path.version);
        return path.action == "ready"
                   ? readiness(model->is_ready() ? "" : "the model has a stage that no worker runs")
               : path.action == "config" ? model_config(resources, *model)
               : path.action == "stats"  ? model_statistics(resources, path.name, path.version)
                                         : model_metadata(resources, *model);
      });
    }
  }

  void serve_index(Body body) const {
    exchange_->head().require_method("POST");
    resources_.inspect(*exchange_, [*this, body = std::move(body)]() mutable {
      resources_.traffic.inflate(body);
      const Json request = parse_json(body.bytes);
      const bool only_ready = Fields(request).flag("ready").value_or(false);
      exchange_->respond({.body = io::to_text(repository_index(resources_, only_ready))});
    });
  }

  void serve_control(const ModelPath& path, Body body) const {
    if (!path.action.ends_with("load") || !path.version.empty()) {
      exchange_->head().refuse_path();
    }
    exchange_->head().require_method("POST");
    resources_.control(*exchange_, [*this, path, body = std::move(body)]() mutable {
      resources_.traffic.inflate(body);
      const Json request = parse_json(body.bytes);
      // With the others, a client could send a model or its configuration.
      Fields parameters = Fields(request).object("parameters");
      parameters.ignore({"unload_dependents"});
      parameters.refuse_others();
      path.action == "load" ? resources_.store.load(path.name) : resources_.store.unload(path.name);
      exchange_->respond({});
    });
  }

  Resources& resources_;
  std::shared_ptr<HttpExchange> exchange_;
};

}  // namespace

void serve_http(Resources& resources, const std::shared_ptr<HttpExchange>& exchange,
                const std::string& path, Body body) {
  HttpRoutes(resources, exchange).serve(path, std::move(body));
}

}  // namespace stagewise::serve::kserve
