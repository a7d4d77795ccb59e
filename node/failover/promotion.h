#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace lapse {

class Core;
class ElectionStatus;

// Asks through etcd that `node` be the primary, and waits until it takes writes, `patience` is
// over or `cancelled` says so.
absl::Status AwaitPromotion(Core& core, ElectionStatus& status, bool force, absl::Duration patience,
                            absl::FunctionRef<bool()> cancelled);

}  // namespace lapse
