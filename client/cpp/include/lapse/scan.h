#pragma once

#include <cstddef>
#include <iterator>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "lapse/client.h"
#include "lapse/types.h"

namespace lapse::sdk {

// The keys of a database, as a range that fetches them a page at a time. A key that exists
// throughout is seen exactly once. An error ends the range, so check status() afterwards; a second
// loop goes on from where the first one stopped. Not thread-safe.
class KeyScan {
 public:
  class Iterator {
   public:
    using value_type = std::string;          // NOLINT(readability-identifier-naming)
    using difference_type = std::ptrdiff_t;  // NOLINT(readability-identifier-naming)

    explicit Iterator(KeyScan& scan) : scan_(&scan) {}

    const std::string& operator*() const { return scan_->page_.keys[scan_->index_]; }
    Iterator& operator++() {
      ++scan_->index_;
      scan_->Fill();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return scan_->drained(); }

   private:
    KeyScan* scan_;
  };

  explicit KeyScan(Client client, ScanOptions options = {})
      : client_(std::move(client)), options_(std::move(options)) {}

  Iterator begin() {
    Fill();
    return Iterator(*this);
  }
  static std::default_sentinel_t end() { return {}; }

  const absl::Status& status() const { return status_; }

 private:
  bool drained() const { return index_ == page_.keys.size(); }
  void Fill();

  Client client_;
  ScanOptions options_;
  ScanPage page_;
  size_t index_ = 0;
  bool last_page_ = false;
  absl::Status status_;
};

}  // namespace lapse::sdk
