#pragma once

#include <atomic>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"
#include "storage/table/object.h"

namespace lapse {

// The last value that was changed although it was pinned(), since the change could not wait. A
// script need not name its keys, so this is how the next one knows to wait before it starts.
//
// Thread-safe. No other lock is taken while `mutex_` is held.
class PinOverrun {
 public:
  void Note(const Object& object) {
    const MutexLock lock(mutex_);
    versions_ = Ref<Object::Versions>::Share(&object.versions());
    noted_ = true;
  }

  // Whether that value is still being read.
  bool Lasts() {
    if (!noted_) return false;
    const MutexLock lock(mutex_);
    if (versions_ && versions_->pins > 0) return true;
    versions_ = {};
    noted_ = false;
    return false;
  }

 private:
  std::atomic<bool> noted_ = false;
  Mutex mutex_;
  Ref<Object::Versions> versions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace lapse
