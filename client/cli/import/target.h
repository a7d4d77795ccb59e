// The node that an import writes to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/import/info.h"
#include "client/cli/import/key.h"
#include "lapse/client.h"

namespace lapse::cli {

// A key appears with its whole value and its deadline, or not at all: what one command cannot write
// is built in a draft, which is a key with another name, and then renamed.
//
// A call fails only if the import cannot go on. Trouble with one key becomes that key's outcome.
class Target {
 public:
  // A value that is written piece by piece. One that is not finished is removed, or else expires.
  class Draft {
   public:
    Draft(Target& target, Key& key) : target_(target), key_(key), name_(target.NameDraft()) {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    // Moves the key's words to the end of the draft.
    absl::Status Append();
    // Settles the key. `length` is how many items the draft must have.
    absl::Status Finish(int64_t length);

   private:
    absl::Status Send(const std::vector<std::string>& command);

    Target& target_;
    Key& key_;
    const std::string name_;
    int64_t length_ = 0;
    size_t bytes_ = 0;
    bool may_exist_ = false;
  };

  // Fails unless the node is a primary.
  static absl::StatusOr<Target> Connect(const std::string& address,
                                        const sdk::ClientOptions& options, bool replace);

  absl::StatusOr<Info> ReadInfo() const;
  uint32_t databases() const { return databases_; }
  void Select(uint32_t database) { client_ = client_.WithDatabase(database); }

  // Settles the keys that the node has, unless they are to be replaced.
  absl::Status KeepExisting(std::span<Key> keys) const;

  // Settles the keys that have words, which are their whole values. RESOURCE_EXHAUSTED if the node
  // has no room even for a small one.
  absl::Status Write(std::span<Key> keys);

 private:
  Target(sdk::Client client, absl::Duration timeout, bool replace);

  std::string NameDraft();
  absl::Status WriteSmall(std::span<Key* const> keys);
  absl::Status WriteLarge(Key& key);

  sdk::Client client_;
  absl::Duration timeout_;
  bool replace_;
  uint32_t databases_ = 0;
  // Random, so that several imports can run at once.
  std::string draft_prefix_;
  uint64_t drafts_ = 0;
};

}  // namespace lapse::cli
