// Skipping, which Catch2 2 lacks, in a form that CTest shows.
#pragma once

#include <string>

namespace test {

// Leaves the test case. Unless something fails, the program then ends with status 77, which CTest
// shows as a skip. So a test that may skip needs its own entry in CMakeLists.txt.
[[noreturn]] void skip(const std::string& reason);

// Leaves the test case for its current generated value, and goes on with the next value. The
// status is not affected, so some other entry has to report the skip.
[[noreturn]] void skip_generated_value();

}  // namespace test
