#pragma once

#include "libpipeline/serve/models/resources.hpp"

namespace stagewise::serve {

/// The answer to a scrape of /metrics. docs/serving-operations.md lists the names. It waits for the
/// coordinators of models that have workers.
HttpResponse server_metrics(const Resources& resources);

}  // namespace stagewise::serve
