#pragma once

#include <string>
#include <vector>

#include "common/random.h"

namespace lapse::simulation {

// Commands on some twenty keys of all types, which make every kind of record. Values
// are mostly tiny. If `bulky`, some are longer than a slice of a snapshot.
std::vector<std::string> AnyWrite(Random& random, bool bulky);
// Or a move or a copy, among the same keys.
std::vector<std::string> AnyRename(Random& random);
std::vector<std::string> AnyRead(Random& random);

}  // namespace lapse::simulation
