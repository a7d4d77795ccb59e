#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace lapse {

// An open file. Any thread may use it, and its errors name it.
class File {
 public:
  virtual ~File() = default;

  virtual const std::string& path() const = 0;
  virtual absl::StatusOr<uint64_t> Size() const = 0;
  // Fills `bytes`, or fails.
  virtual absl::Status ReadAt(uint64_t offset, std::span<char> bytes) const = 0;
  // After a failure, any part of `bytes` may have been written.
  virtual absl::Status WriteAt(uint64_t offset, std::string_view bytes) = 0;
  virtual absl::Status Truncate(uint64_t size) = 0;
  // Lengthens the file to `size`, and takes that room from the disk now.
  virtual absl::Status Allocate(uint64_t size) = 0;
  virtual absl::Status Sync() = 0;
  // It differs after the machine has restarted, and for a copy of the file.
  virtual absl::StatusOr<std::string> Incarnation() const = 0;
  // A hint to begin writing these bytes to the disk.
  virtual void StartSync(uint64_t /*offset*/, uint64_t /*bytes*/) {}
};

// A node's `dir`.
class Disk {
 public:
  enum class Mode : uint8_t { kRead, kWrite, kReplace };

  virtual ~Disk() = default;

  virtual const std::string& path() const = 0;
  // Keeps other nodes out for as long as this object lives.
  virtual absl::Status Lock() = 0;
  // Only kReplace creates. The others answer NotFound for a missing file.
  virtual absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) = 0;
  // A file that vanishes when it is closed.
  virtual absl::StatusOr<std::unique_ptr<File>> CreateUnnamed() = 0;
  virtual absl::StatusOr<std::vector<std::string>> List() = 0;
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  virtual absl::Status Remove(const std::string& name) = 0;
  // Makes the names durable.
  virtual absl::Status Sync() = 0;
  // Empty if the disk does not say.
  virtual std::optional<uint64_t> FreeBytes() const { return std::nullopt; }
};

// Fails if `path` is not a directory.
absl::StatusOr<std::unique_ptr<Disk>> OpenDirectory(const std::string& path);

}  // namespace lapse
