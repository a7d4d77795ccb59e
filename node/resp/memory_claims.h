#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "common/byte_buffer.h"
#include "node/core/client_memory.h"
#include "node/exec/command.h"

namespace lapse {

// What one connection asks of ClientMemory before it reads or runs a request.
class MemoryClaims {
 public:
  enum class Wait : uint8_t { kNone, kToRead, kToRun };

  MemoryClaims(ClientMemory& all, ClientMemory::Account& account) : all_(all), account_(account) {}
  MemoryClaims(MemoryClaims&& other) noexcept
      : all_(other.all_),
        account_(other.account_),
        spare_bytes_(std::exchange(other.spare_bytes_, 0)),
        wait_(other.wait_) {}
  ~MemoryClaims() { all_.KeepSpare(spare_bytes_, 0); }

  // What the connection is in line for.
  Wait wait() const { return wait_; }
  void set_wait(Wait wait) { wait_ = wait; }

  // Each is false if it has to wait. It sets `refusal` to an error if it can never have the memory.
  bool GrowInput(ByteBuffer& input, size_t room_bytes, std::string& refusal);
  bool ClaimToRun(const Command& command, size_t request_bytes, size_t arguments,
                  std::string& refusal);

  // Frees an empty buffer, unless clients may keep that much.
  void KeepOrFree(ByteBuffer& output) {
    if (!all_.KeepSpare(spare_bytes_, output.capacity())) output = {};
  }

 private:
  ClientMemory& all_;
  ClientMemory::Account& account_;
  size_t spare_bytes_ = 0;
  Wait wait_ = Wait::kNone;
};

}  // namespace lapse
