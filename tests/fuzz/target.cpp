// Each libFuzzer target is this program under the name ffwd-fuzz-<reader>.
#include "fuzz/readers.hpp"

namespace {
std::string_view reader;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** argv) {
  reader = **argv;
  reader.remove_prefix(reader.rfind('-') + 1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  fuzz::read(reader, {data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
