# Debian 12's utf8proc has no package file.
include(FindPackageHandleStandardArgs)

find_path(Utf8proc_INCLUDE_DIR utf8proc.h)
find_library(Utf8proc_LIBRARY utf8proc)
find_package_handle_standard_args(Utf8proc REQUIRED_VARS Utf8proc_LIBRARY Utf8proc_INCLUDE_DIR)
if(Utf8proc_FOUND AND NOT TARGET Utf8proc::utf8proc)
  add_library(Utf8proc::utf8proc INTERFACE IMPORTED)
  target_include_directories(Utf8proc::utf8proc INTERFACE ${Utf8proc_INCLUDE_DIR})
  target_link_libraries(Utf8proc::utf8proc INTERFACE ${Utf8proc_LIBRARY})
endif()
