#pragma once

#include <string>
#include <vector>

#include "common/random.h"

namespace lapse {

// The next command of a workload that makes every kind of record, in two
// databases, and moves collections of each type between the packed and the large
// form. Its data settles at about a megabyte, several responses of a full
// sync. It writes "twin:a" and "twin:b" only together, and to the same value.
std::vector<std::string> RandomCommand(Random& random);

}  // namespace lapse
