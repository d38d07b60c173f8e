ffwd_require(CLI11)

# The three programs spend their time in ffwd::compiled and in the distortions, so some presets optimise nothing else.
set(FFWD_PROGRAM_FLAGS "" CACHE STRING "Replaces the optimisation of the programs' own code")
set_source_files_properties(mnist/main.cpp convert/main.cpp tabular/main.cpp PROPERTIES COMPILE_OPTIONS "${FFWD_PROGRAM_FLAGS}")

# Its objects do not wait for the library, and so compile beside it.
add_library(mnist_objects OBJECT mnist/main.cpp mnist/distortion.cpp)
set_target_properties(mnist_objects PROPERTIES OPTIMIZE_DEPENDENCIES ON)
target_link_libraries(mnist_objects PUBLIC ffwd::compiled ffwd::mnist ffwd::io ffwd::onnx CLI11::CLI11)
add_executable(ffwd-mnist)
target_link_libraries(ffwd-mnist PRIVATE mnist_objects)
add_executable(ffwd-convert convert/main.cpp)
target_link_libraries(ffwd-convert PRIVATE ffwd::compiled ffwd::io ffwd::onnx CLI11::CLI11
  $<TARGET_NAME_IF_EXISTS:ffwd::zip>)
if(TARGET ffwd::table)
  add_executable(ffwd-tabular tabular/main.cpp)
  target_link_libraries(ffwd-tabular PRIVATE ffwd::compiled ffwd::table ffwd::onnx CLI11::CLI11)
  set(tabular ffwd-tabular)
else()
  ffwd_add_unavailable_program(ffwd-tabular table)
endif()
if(FFWD_INSTALL)
  install(TARGETS ffwd-mnist ffwd-convert ${tabular})
endif()

# Self-contained examples, for users to copy.
set(names regression custom_policies surrogate muon pendulum burgers inverse potential deep_onet autoencoder)
if(TARGET ffwd::mpi)
  list(APPEND names distributed)
else()
  ffwd_add_unavailable_program(distributed mpi)
endif()
foreach(name IN LISTS names)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ffwd::compiled $<$<STREQUAL:${name},distributed>:ffwd::mpi>)
endforeach()
target_link_libraries(autoencoder PRIVATE ffwd::mnist)
