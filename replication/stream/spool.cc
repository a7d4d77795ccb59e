#include "replication/stream/spool.h"

#include <algorithm>

#include "common/check.h"

namespace lapse {

absl::Status Spool::Spill() {
  if (file_ == nullptr) {
    LAPSE_ASSIGN_OR_RETURN(file_, disk_.CreateUnnamed());
  }
  LAPSE_RETURN_IF_ERROR(file_->WriteAt(file_end_, back_.view()));
  file_end_ += back_.size();
  back_.Clear();
  return absl::OkStatus();
}

absl::Status Spool::Take(size_t most, std::string& out) {
  if (file_begin_ == file_end_) {
    out = back_.view().substr(0, most);
    back_.Consume(out.size());
    return absl::OkStatus();
  }
  out.resize(std::min<uint64_t>(most, file_end_ - file_begin_));
  LAPSE_RETURN_IF_ERROR(file_->ReadAt(file_begin_, out));
  file_begin_ += out.size();
  if (file_begin_ == file_end_) file_begin_ = file_end_ = 0;
  return absl::OkStatus();
}

}  // namespace lapse
