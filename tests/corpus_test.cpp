#include "fuzz/readers.hpp"
#include "support/support.hpp"

TEST_CASE("The fuzzers' corpus is accepted, except for the files named bad-*", "[corpus]") {
  for (const auto& entry :
       test::fs::recursive_directory_iterator(FFWD_TESTS_DIRECTORY "/fuzz/corpus")) {
    if (entry.is_directory()) continue;
    CAPTURE(entry.path());
    const std::string reader = entry.path().parent_path().filename().string();
    const std::string bytes = test::read_file_bytes(entry.path());
    CHECK(fuzz::read(reader, bytes) == !entry.path().filename().string().starts_with("bad"));
    detail::Random random(1);
    for (int iteration = 0; iteration < 40; ++iteration) {
      std::string mutated = bytes;
      mutated[random.draw_index(static_cast<std::uint32_t>(bytes.size()))] =
          static_cast<char>(random.bits());
      CHECK_NOTHROW(fuzz::read(reader, mutated));
    }
  }
}
