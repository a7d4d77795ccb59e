#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "common/text.h"

namespace lapse {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// "cannot ACTION OBJECT: " and the text of errno.
inline absl::Status SystemError(std::string_view action, std::string_view object) {
  const int error = errno;
  return absl::ErrnoToStatus(error,
                             std::string("cannot ").append(action).append(" ").append(object));
}

}  // namespace lapse
