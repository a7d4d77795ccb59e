#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "common/mutex.h"
#include "node/http/dashboard_survey.h"

namespace lapse {

struct Page {
  std::string content_type;
  std::string body;
};

// The page at `/`: its files, which are in page/, and the figures that it asks for. Thread-safe.
class Dashboard {
 public:
  // All three must outlive it.
  Dashboard(Node& node, const Recorder& recorder, const TlsFiles& tls)
      : node_(node), survey_(node, recorder, tls) {}

  // Empty if there is no such path. It may wait for other nodes, but only for a moment.
  std::optional<Page> Get(std::string_view path);

 private:
  Node& node_;
  Mutex mutex_;
  Survey survey_ ABSL_GUARDED_BY(mutex_);
  std::string cluster_json_ ABSL_GUARDED_BY(mutex_);
  absl::Duration surveyed_at_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
};

}  // namespace lapse
