// Fits a network to data in one call, and chooses its architecture and training.
#pragma once

#include "ffwd/automl/fit/fit.hpp"
#include "ffwd/ffwd.hpp"
