# Build settings for ffwd's examples, tests and benchmarks. They do not propagate to consumers.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are none, and a scanned file is left out of a unity build.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FFWD_WARNINGS_AS_ERRORS})
if(NOT MSVC)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wconversion;-Wshadow>")
  # Catch2 and Google Benchmark put __COUNTER__ in our files.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-c2y-extensions>)
endif()

include_directories(examples)

# Stands in for a program whose component lacks a library. It is outside the default build; building
# it by name fails with a message that names the library.
function(ffwd_add_unavailable_program name component)
  add_custom_target(${name}
    COMMAND ${CMAKE_COMMAND} -E echo "Cannot build ${name}: ${ffwd_${component}_error}. See docs/install.md."
    COMMAND ${CMAKE_COMMAND} -E false
    VERBATIM)
endfunction()
