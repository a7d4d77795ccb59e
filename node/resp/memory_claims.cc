#include "node/resp/memory_claims.h"

namespace lapse {
namespace {

using Grant = ClientMemory::Grant;

// For what a command makes of it.
constexpr size_t kWorkingArgumentBytes = 64;

// Whether it runs other commands, which cannot wait for memory.
bool RunsOthers(const Command& command) {
  return command.name == "exec" || command.keys == Command::Keys::kDeclared;
}

}  // namespace

bool MemoryClaims::GrowInput(ByteBuffer& input, size_t room_bytes, std::string& refusal) {
  const size_t bytes = input.CapacityWithRoom(room_bytes);
  const Grant grant = account_.Claim(bytes);
  if (grant == Grant::kNow) input.Room(room_bytes);
  if (grant == Grant::kRefused) refusal = all_.NoRoomFor(bytes);
  if (grant == Grant::kLater) wait_ = Wait::kToRead;
  return grant != Grant::kLater;
}

bool MemoryClaims::ClaimToRun(const Command& command, size_t request_bytes, size_t arguments,
                              std::string& refusal) {
  const bool large = request_bytes >= ClientMemory::kLargeBytes;
  const bool may_grow = RunsOthers(command) || account_.held_bytes() >= ClientMemory::kSmallBytes;
  if (!large && !may_grow) return true;
  const bool writes = command.writes() || command.Has(Command::kMayWrite);
  const size_t copies = writes ? ClientMemory::kCopiesOfAWrite : 1;
  const size_t bytes = copies * request_bytes + arguments * kWorkingArgumentBytes;
  const Grant grant = large ? account_.Claim(bytes) : account_.ClaimUnmeasured();
  if (grant == Grant::kRefused) refusal = all_.NoRoomFor(bytes);
  if (grant == Grant::kLater) wait_ = Wait::kToRun;
  return grant != Grant::kLater;
}

}  // namespace lapse
