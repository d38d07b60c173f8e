# Debian's package file for libzip fails unless libzip's programs are installed too.
include(FindPackageHandleStandardArgs)

find_path(Libzip_INCLUDE_DIR zip.h)
find_library(Libzip_LIBRARY zip)
find_package_handle_standard_args(Libzip REQUIRED_VARS Libzip_LIBRARY Libzip_INCLUDE_DIR)
if(Libzip_FOUND AND NOT TARGET Libzip::zip)
  add_library(Libzip::zip INTERFACE IMPORTED)
  target_include_directories(Libzip::zip INTERFACE ${Libzip_INCLUDE_DIR})
  target_link_libraries(Libzip::zip INTERFACE ${Libzip_LIBRARY})
endif()
