#define CATCH_CONFIG_RUNNER
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <iostream>

#include "support/skip.hpp"

namespace {
bool has_skipped = false;
}  // namespace

void test::skip(const std::string& reason) {
  std::cout << "Skipped \"" << Catch::getResultCapture().getCurrentTestName() << "\": " << reason
            << '\n';
  has_skipped = true;
  skip_generated_value();
}

void test::skip_generated_value() {
  SUCCEED();  // --warn NoAssertions would otherwise count the skip as a failure.
  throw Catch::TestFailureException();  // Catch2 unwinds by this, and records nothing for it.
}

int main(int argc, char** argv) {
  constexpr int skipped = 77;
  // Catch2 may return the number of failures, which could be mistaken for that status.
  if (Catch::Session().run(argc, argv) != 0) return 1;
  return has_skipped ? skipped : 0;
}
