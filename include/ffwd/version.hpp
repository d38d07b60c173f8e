// The version of ffwd. CMakeLists.txt reads it from this file.
#pragma once

/// The major version.
#define FFWD_VERSION_MAJOR 0
/// The minor version. Before 1.0, a new one may change the API.
#define FFWD_VERSION_MINOR 3
/// The patch version.
#define FFWD_VERSION_PATCH 0
