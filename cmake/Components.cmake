# The optional components of ffwd. Both the build and the installed package include this file.

if((CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
   OR (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22))
  message(FATAL_ERROR "ffwd needs GCC 16 or Clang 22, or later, but ${CMAKE_CXX_COMPILER} is "
    "${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer one, and configure in a new build directory.")
endif()

set(ffwd_components mnist io zip onnx table mpi compiled)

# Each component's dependencies. A target's namespace is its package name.
set(ffwd_mnist_dependencies ZLIB::ZLIB)
set(ffwd_io_dependencies nlohmann_json::nlohmann_json)
set(ffwd_zip_dependencies ${ffwd_io_dependencies} Libzip::zip)
set(ffwd_onnx_dependencies Protozero::Protozero)
set(ffwd_table_dependencies ${ffwd_mnist_dependencies} ${ffwd_io_dependencies} FastFloat::fast_float Utf8proc::utf8proc Iconv::Iconv)
set(ffwd_mpi_dependencies ${ffwd_io_dependencies} MPI::MPI_CXX)

# The library is built from source in the consumer's project, so the package works with every
# compiler. It is optimised in every configuration, and built only if something links it.
function(ffwd_add_compiled)
  set(units ops policies derivatives training runtime low_precision)  # the slowest first
  list(TRANSFORM units REPLACE ".+" "${ffwd_source_directory}/units/\\0.cpp")
  add_library(ffwd_compiled STATIC EXCLUDE_FROM_ALL ${units})
  add_library(ffwd::compiled ALIAS ffwd_compiled)
  target_link_libraries(ffwd_compiled PUBLIC ffwd::ffwd)
  target_compile_definitions(ffwd_compiled PUBLIC FFWD_COMPILED)
  set_target_properties(ffwd_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
  if(NOT MSVC)
    target_compile_options(ffwd_compiled PRIVATE ${FFWD_COMPILED_FLAGS})
  endif()
endfunction()
set(FFWD_COMPILED_FLAGS -O2 CACHE STRING "How ffwd::compiled is optimised, whatever the build type")

set(FFWD_ISA_LIST "" CACHE STRING "The instruction sets to compile, of baseline, avx2 and avx512; empty for all")
function(ffwd_apply_isa_list target)
  if(FFWD_ISA_LIST)
    list(JOIN FFWD_ISA_LIST "," isa_list)
    target_compile_definitions(${target} INTERFACE $<BUILD_INTERFACE:FFWD_ISA_LIST=${isa_list}>)
  endif()
endfunction()

# Defines ffwd::<component>, or else sets ffwd_<component>_error to a message that names the
# missing package.
function(ffwd_add_component component)
  list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  foreach(dependency IN LISTS ffwd_${component}_dependencies)
    string(REGEX REPLACE "::.*" "" package ${dependency})
    if(NOT TARGET ${dependency})
      find_package(${package} QUIET)
    endif()
    if(NOT TARGET ${dependency})
      set(ffwd_${component}_error "ffwd::${component} needs ${package}, which was not found" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  if(component STREQUAL compiled AND NOT TARGET ffwd::compiled)
    ffwd_add_compiled()
  elseif(NOT TARGET ffwd::${component})
    add_library(ffwd::${component} INTERFACE IMPORTED ${ffwd_scope})
    target_link_libraries(ffwd::${component} INTERFACE ffwd::ffwd ${ffwd_${component}_dependencies})
    target_compile_definitions(ffwd::${component} INTERFACE $<$<STREQUAL:${component},zip>:FFWD_ZIP>)
  endif()
endfunction()
