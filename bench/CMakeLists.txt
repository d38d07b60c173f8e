ffwd_require(benchmark)
ffwd_require(CLI11)
set(FFWD_PEER_EIGEN "" CACHE STRING "The include directory of another Eigen for the peer, such as Eigen 5")

add_library(runners STATIC data.cpp ffwd_runner.cpp)
target_link_libraries(runners PUBLIC ffwd::compiled ffwd::mnist)

# Each build of the peer renames Eigen's namespace, or the linker would mix their inline functions.
function(configure_peer target namespace)
  target_compile_definitions(${target} PRIVATE Eigen=${namespace})
  target_compile_options(${target} PRIVATE ${ARGN} -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_link_libraries(${target} PRIVATE ffwd::ffwd)
  if(FFWD_PEER_EIGEN)
    target_include_directories(${target} SYSTEM BEFORE PRIVATE ${FFWD_PEER_EIGEN})
  endif()
endfunction()

function(add_peer flags)
  add_library(peer_${flags} OBJECT eigen_peer.cpp)
  configure_peer(peer_${flags} Eigen_${flags} ${ARGN})
  target_compile_definitions(peer_${flags} PRIVATE PEER_FLAGS=${flags})
  if(NOT flags STREQUAL plain)
    set_target_properties(peer_${flags} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # lint it once
  endif()
endfunction()
add_peer(native -O3 -march=native)
add_peer(avx2 -O3 $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-mavx2 -mfma>)
add_peer(plain)

add_executable(ffwd-bench workloads.cpp)
target_link_libraries(ffwd-bench PRIVATE runners peer_native benchmark::benchmark)

add_executable(ffwd-sweep sweep.cpp)
target_link_libraries(ffwd-sweep PRIVATE runners peer_native peer_avx2 peer_plain CLI11::CLI11)

add_library(fixed_size_peer OBJECT fixed_size_peer.cpp)
configure_peer(fixed_size_peer Eigen_fixed -O3 -march=native)
add_executable(ffwd-small small.cpp)
target_link_libraries(ffwd-small PRIVATE runners peer_native fixed_size_peer)

find_package(PkgConfig)
pkg_check_modules(openblas IMPORTED_TARGET openblas)
if(openblas_FOUND)
  add_executable(ffwd-gemm gemm.cpp)
  target_link_libraries(ffwd-gemm PRIVATE ffwd::compiled PkgConfig::openblas)
endif()

add_executable(ffwd-latency latency.cpp)
target_link_libraries(ffwd-latency PRIVATE runners peer_native)

add_executable(ffwd-exported-c exported_c.cpp)
target_link_libraries(ffwd-exported-c PRIVATE ffwd::compiled ffwd::io ${CMAKE_DL_LIBS})

add_executable(ffwd-features features.cpp)
target_link_libraries(ffwd-features PRIVATE runners ffwd::io ffwd::onnx)

add_executable(ffwd-interfaces interfaces.cpp)
target_link_libraries(ffwd-interfaces PRIVATE ffwd::compiled ffwd::io ffwd::onnx)

add_executable(ffwd-time-to-error time_to_error.cpp)
target_link_libraries(ffwd-time-to-error PRIVATE ffwd::compiled)

add_executable(ffwd-poisson poisson.cpp)
target_link_libraries(ffwd-poisson PRIVATE ffwd::compiled)

add_executable(ffwd-equations equations.cpp)
target_link_libraries(ffwd-equations PRIVATE ffwd::compiled)

add_executable(ffwd-graphs graphs.cpp)
target_link_libraries(ffwd-graphs PRIVATE ffwd::compiled ffwd::mnist)

add_executable(ffwd-fit fit.cpp)
target_link_libraries(ffwd-fit PRIVATE ffwd::compiled ffwd::mnist)

if(TARGET ffwd::mpi)
  add_executable(ffwd-ranks ranks.cpp)
  target_link_libraries(ffwd-ranks PRIVATE runners ffwd::mpi)
endif()
