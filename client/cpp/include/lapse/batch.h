#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lapse/types.h"

namespace lapse::v1 {
class BatchRequest;
class Operation;
}  // namespace lapse::v1

namespace lapse::sdk {

namespace internal {
class BatchCodec;
}  // namespace internal

// An operation's place in its batch, and the type of its result.
template <typename T>
struct Slot {
  size_t index = 0;
};

struct BatchOptions {
  // The operations run at one instant, and other clients, the log and replicas see all or none.
  // If the node refuses the batch, none has run: Client::Run returns the error, and from a
  // Pipeline every slot does.
  bool atomic = false;
};

// Operations to send as one message, with Client::Run or Pipeline::Send. They run in order, each
// is atomic, and one that fails neither stops nor undoes the rest. Not thread-safe.
class Batch {
 public:
  Batch();
  explicit Batch(BatchOptions options);
  // Both leave `other` empty and ready for more operations.
  Batch(Batch&& other) noexcept;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  // Each adds the operation that Client's call of the same name runs.
  Slot<std::optional<std::string>> Get(std::string_view key);
  Slot<bool> Set(std::string_view key, std::string_view value, const SetOptions& options = {});
  Slot<bool> Delete(std::string_view key, const DeleteOptions& options = {});
  Slot<bool> Expire(std::string_view key, Expiry expiry, const ExpireOptions& options = {});
  Slot<bool> Persist(std::string_view key);
  Slot<std::optional<absl::Duration>> Ttl(std::string_view key);
  Slot<int64_t> Increment(std::string_view key, int64_t delta = 1);
  Slot<ScanPage> Scan(uint64_t cursor, const ScanOptions& options = {});
  Slot<Value> Command(const std::vector<std::string>& arguments);

  size_t size() const;
  bool empty() const { return size() == 0; }
  bool atomic() const { return options_.atomic; }

 private:
  friend class internal::BatchCodec;

  v1::Operation& Add();

  BatchOptions options_;
  std::unique_ptr<v1::BatchRequest> request_;  // Null while empty.
};

// One result for each operation of a batch.
class BatchResults {
 public:
  // What the operation would have returned as a call of its own. `slot` must be from the batch
  // that these results answer; INVALID_ARGUMENT if it plainly is not.
  template <typename T>
  absl::StatusOr<T> operator[](Slot<T> slot) const {
    if (slot.index < results_.size()) {
      const Result& result = results_[slot.index];
      if (const auto* value = std::get_if<T>(&result)) return *value;
      if (const auto* error = std::get_if<absl::Status>(&result)) return *error;
    } else if (results_.size() == 1 && !FirstError().ok()) {
      return FirstError();  // An atomic batch that was refused has this one result.
    }
    return absl::InvalidArgumentError("the slot belongs to another batch");
  }

  // The error of the first operation that failed, or OK if none did.
  absl::Status FirstError() const;

  size_t size() const { return results_.size(); }

  // At or after all that the batch read and wrote.
  const Position& position() const { return position_; }

 private:
  friend class internal::BatchCodec;

  using Result = std::variant<absl::Status, bool, int64_t, std::optional<std::string>,
                              std::optional<absl::Duration>, ScanPage, Value>;

  std::vector<Result> results_;
  Position position_;
};

}  // namespace lapse::sdk
