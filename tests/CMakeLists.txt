ffwd_require(Catch2)
find_package(Libzip REQUIRED)
find_package(Utf8proc REQUIRED)

# The tests spend their time in ffwd::compiled, so optimising them would cost more than it saved.
set(FFWD_TEST_FLAGS -O0 CACHE STRING "How the tests' own code is optimised")
if(NOT MSVC)
  add_compile_options(${FFWD_TEST_FLAGS})
endif()

add_library(test_support STATIC support/main.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ffwd::compiled Catch2::Catch2)

# Runs the test cases that `spec` chooses. CTest shows the whole entry as skipped if one of them
# calls test::skip(), so those that may skip have entries of their own.
function(add_catch_test name program spec)
  add_test(NAME ${name} COMMAND ${program} "${spec}" --warn NoAssertions)
  # Catch2 2 returns success when the spec matches nothing.
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

# One CTest test for each file, chosen by its tag.
set(unit_tests
  activation cost optimizer dataset network reference trainer train_options schedule
  scaling metrics solvers predictor mnist model_io checkpoint onnx onnx_branches weights weight_faults table table_faults corpus memory layers
  sparse precision soap custom_loop per_head vector_cost fit fit_invariance derivatives conditions inverse_problem combinations
  graph training_layers custom_layer plan quantization failure training_state
  detail/elementary detail/gemm detail/packed_gemm detail/engine detail/least_squares)
list(TRANSFORM unit_tests APPEND _test.cpp OUTPUT_VARIABLE sources)
add_executable(ffwd-tests ${sources} isa_test.cpp support/allocations.cpp)
target_link_libraries(ffwd-tests PRIVATE test_support ffwd::mnist ffwd::zip ffwd::onnx ffwd::table)
target_compile_definitions(ffwd-tests PRIVATE FFWD_TESTS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}")
# Parsing Eigen and Catch2 takes longer than most test files do.
set_target_properties(ffwd-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 23)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_compile_definitions(ffwd-tests PRIVATE FFWD_WRAP_MALLOC)
  target_link_options(ffwd-tests PRIVATE -Wl,--wrap=malloc)
endif()
# In these files, the test cases named "Real ..." need FFWD_TEST_DATA.
set(with_real_data mnist model_io onnx onnx_branches weight_faults)
foreach(path IN LISTS unit_tests)
  cmake_path(GET path FILENAME name)
  if(name STREQUAL packed_gemm)  # Its test cases have the tags of their formats.
    continue()
  elseif(name IN_LIST with_real_data)
    add_catch_test(${name} ffwd-tests "[${name}]~Real *")
    add_catch_test(${name}_real_data ffwd-tests "[${name}]Real *")
  else()
    add_catch_test(${name} ffwd-tests "[${name}]")
  endif()
endforeach()
foreach(tag IN ITEMS isa_baseline isa_avx2 isa_avx512 bfloat16 int16 int8 fashion_mnist)
  add_catch_test(${tag} ffwd-tests "[${tag}]")
endforeach()

add_executable(ffwd-long-double-test long_double_test.cpp)
target_link_libraries(ffwd-long-double-test PRIVATE test_support)
add_catch_test(long_double ffwd-long-double-test "[long_double]")

# Apart, so that ThreadSanitizer has little to build.
add_executable(ffwd-thread-tests threads_test.cpp)
target_link_libraries(ffwd-thread-tests PRIVATE test_support)
add_catch_test(threads ffwd-thread-tests "[threads]")

# These fork, and use what only Linux has.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_sources(ffwd-tests PRIVATE atomic_file_test.cpp cgroup_test.cpp traps_test.cpp)
  foreach(tag IN ITEMS atomic_file unnamed_files file_owners bind_mount cgroup traps)
    add_catch_test(${tag} ffwd-tests "[${tag}]")
  endforeach()
  target_sources(ffwd-thread-tests PRIVATE workers_test.cpp)
  foreach(tag IN ITEMS workers after_fork limited)
    add_catch_test(threads_${tag} ffwd-thread-tests "[${tag}]")
  endforeach()
endif()

if(TARGET ffwd::mpi AND FFWD_BUILD_EXAMPLES)
  add_executable(ffwd-mpi-tests mpi_test.cpp)
  target_link_libraries(ffwd-mpi-tests PRIVATE test_support ffwd::mpi)
endif()

if(FFWD_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
if(FFWD_BUILD_EXAMPLES)
  add_executable(ffwd-bridge interop/bridge.cpp)
  target_include_directories(ffwd-bridge PRIVATE .)
  target_link_libraries(ffwd-bridge PRIVATE ffwd::compiled ffwd::zip ffwd::onnx)

  add_subdirectory(docs)
  add_subdirectory(programs)
endif()
