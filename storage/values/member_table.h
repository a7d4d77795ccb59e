#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "storage/table/table.h"
#include "storage/values/collection.h"

namespace lapse {

// A large hash or set. It is the keyspace's own table, with an entry for each
// member, and so grows without a pause and has cursors that survive that.
// Its versions share segments, and the copies of a segment share entries.
class MemberTable : public Collection {
 public:
  MemberTable(ValueType type, const KeyHasher& hasher)
      : type_(type), hasher_(hasher), table_(hasher, 0, 0) {}
  MemberTable(const MemberTable&) = default;
  ~MemberTable() override;

  static Member MemberOf(const Entry& entry) { return {entry.key(), entry.member_value()}; }

  size_t size() const override { return table_.size(); }
  size_t memory_bytes() const override;
  bool slow_to_free() const override {
    return size() > kQuickFrees || entry_bytes_ > kQuickFreeBytes;
  }
  ObjectRef Clone() const override;
  Edited Edit(const Change& change) override;
  uint64_t PackSome(uint64_t cursor, std::string& packed) const override;

  // Null if there is none.
  const Entry* Find(std::string_view name) const;
  Member RandomMember(Random& random) const { return MemberOf(*table_.RandomEntry(random)); }
  // As ScanKeys().
  uint64_t Scan(uint64_t cursor, size_t count, absl::FunctionRef<void(const Member&)> visit) const;

 protected:
  virtual ObjectRef NewVersion() const { return ObjectRef::Make<MemberTable>(*this); }
  Moved MoveParts(uint64_t cursor) override;
  // Each entry is announced after it is made, and before it is changed or freed.
  virtual void OnAdded(const Entry& /*entry*/) {}
  virtual void OnRemoving(const Entry& /*entry*/) {}

 private:
  uint64_t ScanEntries(uint64_t cursor, size_t count,
                       absl::FunctionRef<void(const Entry&)> visit) const;
  void Put(const Member& member, Edited& edited);
  bool Remove(std::string_view name);
  // The same cell, in a segment that no other version shares.
  Cell Own(Cell cell, uint64_t hash);
  Entry* NewEntry(const Member& member, uint64_t hash);
  void Drop(Entry* entry);

  const ValueType type_;
  const KeyHasher& hasher_;
  Table table_;
  size_t entry_bytes_ = 0;
};

}  // namespace lapse
