#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/rpc/instant.h"
#include "common/check.h"
#include "common/text.h"
#include "lapse/client.h"

namespace lapse::sdk {
namespace {

// The Python SDK uses the same, so that callers in both languages share a loader.
constexpr const char* kLeasePrefix = "lapse:lease:";
constexpr absl::Duration kFirstPoll = absl::Milliseconds(5);
constexpr absl::Duration kLongestPoll = absl::Milliseconds(100);

// The right to load a key, which is another key that holds its owner's name and soon expires.
class Lease {
 public:
  Lease(const Client& client, std::string_view key, absl::Duration length)
      : client_(client), key_(kLeasePrefix + std::string(key)), length_(length) {
    std::random_device random;
    for (int i = 0; i < 4; ++i) absl::StrAppend(&owner_, absl::Hex(random(), absl::kZeroPad8));
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    renewer_ = {};
    // If this fails, the lease runs out by itself.
    if (held_) client_.Delete(key_, {IfEqual{owner_}}).IgnoreError();
  }

  // Tries to take the lease, and then reads `key` on the primary. In that order, a load that ended
  // just before is not repeated.
  absl::StatusOr<std::optional<std::string>> ClaimAndRead(std::string_view key) {
    Batch batch;
    const auto claim = batch.Set(key_, owner_, {.expiry = length_, .condition = IfAbsent{}});
    // An attempt whose outcome was unknown may have taken it.
    const auto holder = batch.Get(key_);
    const auto value = batch.Get(key);
    LAPSE_ASSIGN_OR_RETURN(const BatchResults results, client_.Run(std::move(batch)));
    held_ = results[holder].value_or(std::nullopt) == owner_;
    LAPSE_ASSIGN_OR_RETURN(std::optional<std::string> found, results[value]);
    if (!found) {
      LAPSE_RETURN_IF_ERROR(results[claim].status());
    }
    return found;
  }

  bool held() const { return held_; }

  void KeepRenewing() {
    renewer_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex mu;
      std::unique_lock lock(mu);
      std::condition_variable_any stopped;
      while (!stopped.wait_for(lock, stop, internal::Bounded(length_ / 3),
                               [&] { return stop.stop_requested(); })) {
        client_.Set(key_, owner_, {.expiry = length_, .condition = IfEqual{owner_}}).IgnoreError();
      }
    });
  }

 private:
  const Client& client_;
  const std::string key_;
  const absl::Duration length_;
  std::string owner_;
  bool held_ = false;
  std::jthread renewer_;
};

absl::Duration Jittered(absl::Duration ttl, double jitter) {
  std::random_device random;
  return ttl * (1 - jitter * std::generate_canonical<double, 32>(random));
}

absl::Status CheckLoad(absl::Duration ttl, const LoadOptions& options) {
  if (ttl <= absl::ZeroDuration() || ttl == absl::InfiniteDuration()) {
    return absl::InvalidArgumentError("the TTL must be positive and finite");
  }
  if (options.lease <= absl::ZeroDuration() || options.lease == absl::InfiniteDuration()) {
    return absl::InvalidArgumentError("the lease must be positive and finite");
  }
  if (options.jitter >= 0 && options.jitter < 1) return absl::OkStatus();
  return absl::InvalidArgumentError("the jitter must be at least 0, and below 1");
}

}  // namespace

absl::StatusOr<std::string> Client::GetOrLoad(
    std::string_view key, absl::Duration ttl,
    const std::function<absl::StatusOr<std::string>()>& loader, const LoadOptions& options) const {
  LAPSE_RETURN_IF_ERROR(CheckLoad(ttl, options));
  LAPSE_ASSIGN_OR_RETURN(std::optional<std::string> cached, Get(key));
  if (cached) return *std::move(cached);

  const internal::Instant gives_up_at = internal::Now() + internal::Bounded(options.max_wait);
  Lease lease(*this, key, options.lease);
  for (absl::Duration poll = kFirstPoll;; poll = std::min(2 * poll, kLongestPoll)) {
    absl::StatusOr<std::optional<std::string>> found = lease.ClaimAndRead(key);
    if (found.ok()) {
      if (std::optional<std::string>& value = *found) return *std::move(value);
      if (lease.held()) break;
    } else if (!OutcomeUnknown(found.status()) || internal::Now() >= gives_up_at) {
      return std::move(found).status();
    }
    if (internal::Now() >= gives_up_at) {
      return absl::DeadlineExceededError(absl::StrCat("another caller has been loading ",
                                                      Quoted(key), " for ",
                                                      absl::FormatDuration(options.max_wait)));
    }
    std::this_thread::sleep_for(internal::Bounded(poll));
  }

  lease.KeepRenewing();
  LAPSE_ASSIGN_OR_RETURN(std::string value, loader());
  // A value that was written meanwhile is the newer one.
  const absl::Status stored =
      Set(key, value, {.expiry = Jittered(ttl, options.jitter), .condition = IfAbsent{}}).status();
  // The value is good even if the cache is away, but one that it refuses would be loaded for ever.
  if (absl::IsResourceExhausted(stored) || absl::IsInvalidArgument(stored)) {
    return WithContext(stored, "cannot store the loaded value");
  }
  return value;
}

}  // namespace lapse::sdk
