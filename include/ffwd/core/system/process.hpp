// The process ID, for detecting fork().
#pragma once

#if !defined(_WIN32)
#include <unistd.h>
#endif

namespace ffwd::detail {

#if defined(_WIN32)
inline long get_process_id() { return 0; }  // Windows has no fork().
#else
inline long get_process_id() { return getpid(); }
#endif

}  // namespace ffwd::detail
