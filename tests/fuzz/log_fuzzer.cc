#include <cstddef>
#include <cstdint>

#include "tests/fuzz/fuzzed_files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  lapse::FuzzFiles({reinterpret_cast<const char*>(bytes), size}, /*has_snapshot=*/false);
  return 0;
}
