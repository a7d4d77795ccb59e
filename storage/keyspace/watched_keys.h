#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>

#include "storage/keyspace/transaction.h"

namespace lapse {

// The keys that one client wants to find as they were. The store counts the writes to each watched
// key. A removal needs no counting, since the key is then missing or has been written again.
//
// For one thread.
class WatchedKeys {
 public:
  // What a key costs at most, however long it is.
  static constexpr size_t kBytesPerKey = 128;

  explicit WatchedKeys(Store& store) : store_(store) {}
  WatchedKeys(const WatchedKeys&) = delete;
  WatchedKeys& operator=(const WatchedKeys&) = delete;
  // Requires: the thread has no transaction open.
  ~WatchedKeys();

  // Requires: `transaction` holds the key's stripe.
  void Add(Transaction& transaction, uint32_t database, std::string_view key);
  size_t size() const { return seen_.size(); }
  StripeSet stripes() const { return stripes_; }

  // Whether any has been written, removed or has fallen due, or the store has been reset.
  // Requires: `transaction` holds stripes().
  bool AnyChanged(Transaction& transaction) const;

 private:
  struct Seen {
    uint64_t writes;
    bool existed;
  };

  Store& store_;
  uint64_t resets_ = 0;
  StripeSet stripes_;
  std::map<KeyId, Seen> seen_;
};

}  // namespace lapse
