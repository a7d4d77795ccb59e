#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "common/mutex.h"

namespace lapse {

// The one user that there is.
inline constexpr std::string_view kDefaultUser = "default";

inline constexpr std::string_view kNoAuth = "NOAUTH Authentication required.";
inline constexpr std::string_view kWrongPassword =
    "WRONGPASS invalid username-password pair or user is disabled.";

// The 32 bytes of the digest.
std::string Sha256(std::string_view bytes);

// What clients must know. Thread-safe.
class Password {
 public:
  // Empty means that there is none.
  void Set(std::string_view password);
  bool is_set() const { return is_set_.load(std::memory_order_acquire); }

  // True for any guess while there is none. Its time tells nothing of the password, not even its
  // length, since it compares digests.
  bool Accepts(std::string_view guess) const;

 private:
  mutable Mutex mutex_;  // Also held to change is_set_.
  std::string digest_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> is_set_ = false;
};

}  // namespace lapse
