#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace lapse {

// What an operator should know about an etcd of this version. Empty if nothing, and if the version
// cannot be read.
inline std::string WarningAboutEtcd(const std::string& version) {
  const std::vector<std::string> parts = absl::StrSplit(version, absl::ByAnyChar(".-+"));
  if (parts.size() < 3) return "";
  const std::tuple release(ParseInteger(parts[0]), ParseInteger(parts[1]), ParseInteger(parts[2]));
  if (!std::get<0>(release) || !std::get<1>(release) || !std::get<2>(release)) return "";
  const bool mended = release >= std::tuple(3, 5, 13) ||
                      (release >= std::tuple(3, 4, 31) && release < std::tuple(3, 5, 0));
  if (mended) return "";
  return absl::StrCat("etcd ", Printable(version),
                      " may revoke renewed leases when its leader stalls, which causes needless "
                      "failovers: upgrade it to 3.4.31, 3.5.13 or later");
}

}  // namespace lapse
