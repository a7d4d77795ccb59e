#pragma once

#include <cstdint>
#include <iostream>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/random.h"

namespace lapse::simulation {

// How often each kind of event happened.
using Tally = std::map<std::string_view, uint64_t>;

// One seed's dice, time and verdict.
class Run {
 public:
  Run(uint64_t seed, bool traced) : random_(Random(seed).Next()), traced_(traced) {}

  Random& random() { return random_; }
  uint64_t Below(uint64_t bound) { return random_.Below(bound); }
  bool OneIn(uint64_t times) { return Below(times) == 0; }
  template <typename Choices>
  auto& Pick(Choices& choices) {
    return choices[Below(choices.size())];
  }

  // True time, which no node can see.
  absl::Duration now() const { return now_; }
  void Advance(absl::Duration time) { now_ += time; }

  // Requires: `event` is a literal.
  void Count(std::string_view node, std::string_view event) {
    ++tally_[event];
    Trace(node, event);
  }
  template <typename... Parts>
  void Trace(std::string_view node, const Parts&... parts) const {
    if (traced_) ((std::cout << now_ << ' ' << node << ": ") << ... << parts) << std::endl;
  }
  // The first broken promise ends the run.
  template <typename... Parts>
  void Require(bool promise, const std::string& node, const Parts&... parts) {
    if (!promise && failure_.empty()) failure_ = absl::StrCat(node, " ", parts...);
  }

  const Tally& tally() const { return tally_; }
  const std::string& failure() const { return failure_; }

 private:
  Random random_;
  const bool traced_;
  absl::Duration now_;
  Tally tally_;
  std::string failure_;
};

}  // namespace lapse::simulation
