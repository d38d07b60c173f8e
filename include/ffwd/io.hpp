// Model files and checkpoints. Needs nlohmann/json.
#pragma once

#include "ffwd/io/checkpoint/checkpoint.hpp"
#include "ffwd/io/model_io.hpp"
