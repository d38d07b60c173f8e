// Prediction for real-time code, without training.
#pragma once

#include "ffwd/network/predictor.hpp"
