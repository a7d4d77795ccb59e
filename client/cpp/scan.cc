#include "lapse/scan.h"

namespace lapse::sdk {

void KeyScan::Fill() {
  while (drained() && !last_page_) {
    absl::StatusOr<ScanPage> page = client_.Scan(page_.cursor, options_);
    status_ = page.status();
    if (!page.ok()) return;
    page_ = *std::move(page);
    index_ = 0;
    last_page_ = page_.cursor == 0;
  }
}

}  // namespace lapse::sdk
