# Finds each dependency or, failing that, fetches a pinned release of it.

include(FetchContent)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# Under add_subdirectory, the parent project needs the imported targets too.
set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ON)
set(ffwd_scope GLOBAL)

# For each package: its target, its release URL, the archive's SHA-256 and, if it is header-only,
# its include directory.
set(ffwd_Eigen3 Eigen3::Eigen
  https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz
  e9c326dc8c05cd1e044c71f30f1b2e34a6161a3b6ecf445d56b53ff1669e3dec .)
set(ffwd_ZLIB ZLIB::ZLIB
  https://github.com/madler/zlib/releases/download/v1.4/zlib-1.4.tar.gz
  02dd159783677a749c04adbdd02b55b8a2bcc7e054f51b76b549199a916ad584)
set(ffwd_nlohmann_json nlohmann_json::nlohmann_json
  https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
  4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187 include)
set(ffwd_Protozero Protozero::Protozero
  https://github.com/mapbox/protozero/archive/refs/tags/v1.8.2.tar.gz
  68d1df951b4d8397355c8fc9ffed40d9c06282a877fe847403feac6edcee3ef1 include)
set(ffwd_FastFloat FastFloat::fast_float
  https://github.com/fastfloat/fast_float/archive/refs/tags/v8.4.0.tar.gz
  0bf4277827259720028bbef6c11d400f07482608bea5952b289baaef6af141a4 include)
set(ffwd_CLI11 CLI11::CLI11
  https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
  46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da include)
set(ffwd_Catch2 Catch2::Catch2
  https://github.com/catchorg/Catch2/archive/refs/tags/v3.16.1.tar.gz
  d16bd1b8b2364918bd472cb216394acb93bde6784890df0d91bccfb3f28d777d)
set(ffwd_benchmark benchmark::benchmark
  https://github.com/google/benchmark/archive/refs/tags/v1.10.0.tar.gz
  acc5c7c0fbed855c4aaa2d7c3c36fb82b0c15c28f4e151e3f679c2fc0aa404af)

function(ffwd_fetch package target url sha256)
  message(STATUS "${package} is not installed; fetching ${url}")
  if(ARGN)
    set(skip_build_arguments SOURCE_SUBDIR none)
  endif()
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  set(ZLIB_BUILD_SHARED OFF)
  set(ZLIB_BUILD_TESTING OFF)
  set(ZLIB_INSTALL OFF)
  FetchContent_Declare(${package} URL ${url} URL_HASH SHA256=${sha256} SYSTEM ${skip_build_arguments})
  FetchContent_MakeAvailable(${package})
  FetchContent_GetProperties(${package} SOURCE_DIR source BINARY_DIR binary)
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${target} INTERFACE ${source}/${ARGN} ${binary})
  endif()
  if(package STREQUAL ZLIB)
    target_link_libraries(${target} INTERFACE zlibstatic)
  endif()
endfunction()

# No version is requested, since Eigen's and Catch2's packages reject a different major version.
macro(ffwd_require package)
  list(GET ffwd_${package} 0 ffwd_target)
  if(NOT TARGET ${ffwd_target})
    find_package(${package} QUIET)
  endif()
  if(NOT TARGET ${ffwd_target})
    ffwd_fetch(${package} ${ffwd_${package}})
  endif()
  if(Eigen3_VERSION AND Eigen3_VERSION VERSION_LESS 3.4)
    message(FATAL_ERROR "ffwd needs Eigen 3.4 or later, but found ${Eigen3_VERSION}")
  endif()
endmacro()
