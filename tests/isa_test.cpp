// Other tests silently omit an instruction set that the processor lacks. These report that as a
// skip, and otherwise check that FFWD_ISA selects the requested set.
#include "support/support.hpp"

namespace {

void check_is_used(const std::string& name, detail::Isa isa) {
  if (test::is_isa_unsupported(name)) test::skip("no test runs the " + name + " kernels here");
  const test::IsaGuard cap(name.c_str());
  CHECK(detail::choose_isa() == isa);
}

}  // namespace

TEST_CASE("The baseline kernels are tested", "[isa_baseline]") {
  check_is_used("baseline", detail::Isa::baseline);
}

TEST_CASE("The AVX2 kernels are tested", "[isa_avx2]") { check_is_used("avx2", detail::Isa::avx2); }

TEST_CASE("The AVX-512 kernels are tested", "[isa_avx512]") {
  check_is_used("avx512", detail::Isa::avx512);
}
