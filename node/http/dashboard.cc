#include "node/http/dashboard.h"

#include "node/assembly/node.h"
#include "node/http/dashboard_json.h"

namespace lapse {
namespace {

// However many ask, the cluster is surveyed no more often than this.
constexpr absl::Duration kShortestInterval = absl::Milliseconds(150);

struct PageFile {
  std::string_view path;
  std::string_view text;
};

constexpr PageFile kFiles[] = {
#include "page_files.inc"
};

const char* ContentTypeOf(std::string_view path) {
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  return path.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<Page> Dashboard::Get(std::string_view path) {
  if (path == "/cluster.json") {
    const MutexLock lock(mutex_);
    if (node_.clock().Monotonic() - surveyed_at_ >= kShortestInterval) {
      cluster_json_ = ClusterAsJson(survey_.Take());
      surveyed_at_ = node_.clock().Monotonic();
    }
    return Page{"application/json", cluster_json_};
  }
  if (path == "/") path = "/index.html";
  for (const PageFile& file : kFiles) {
    if (file.path == path) return Page{ContentTypeOf(path), std::string(file.text)};
  }
  return std::nullopt;
}

}  // namespace lapse
