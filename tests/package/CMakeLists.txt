# A project that uses ffwd. It is built outside the checkout, by programs/package.sh.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(FFWD_GIT)
  include(FetchContent)
  FetchContent_Declare(ffwd GIT_REPOSITORY ${FFWD_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(ffwd)
else()
  find_package(ffwd ${FFWD_VERSION} REQUIRED COMPONENTS mnist compiled)
endif()

add_executable(consumer main.cpp elsewhere.cpp)
target_link_libraries(consumer PRIVATE ffwd::${FFWD_TARGET} ffwd::mnist)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)

# Eigen's allocator changes with this setting, as it does with -mavx2. A network's must not.
set_source_files_properties(elsewhere.cpp PROPERTIES COMPILE_DEFINITIONS EIGEN_MAX_ALIGN_BYTES=32)

