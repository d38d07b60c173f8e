# Compiles every ```cpp block of the docs. A block that starts with an #include, a struct or a
# template stands at file scope. Any other is a function's body, and may use `net` and `data`.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(source "#include \"common/compiled.hpp\"\n")
set(count 0)
foreach(page IN LISTS pages)
  file(READ ${page} text)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(block "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    math(EXPR count "${count} + 1")
    string(REPLACE "int main(" "void main_${count}(" block "${block}")
    if(NOT block MATCHES "^(#include|struct|template)")
      set(block "void block_${count}(ffwd::Network<float>& net, ffwd::Dataset<float>& data) {{\n${block}}}\n")
    endif()
    string(APPEND source "${block}")
  endwhile()
endforeach()
file(CONFIGURE OUTPUT blocks.cpp CONTENT "@source@" @ONLY)

add_library(docs OBJECT ${CMAKE_CURRENT_BINARY_DIR}/blocks.cpp)
target_link_libraries(docs PRIVATE ffwd_compiled ffwd::mnist)
if(NOT MSVC)
  target_compile_options(docs PRIVATE -O0 -Wno-unused -Wno-unused-parameter -Wno-shadow)
endif()
