// Everything that needs Eigen alone: networks, training and prediction.
#pragma once

#include "ffwd/data/dataset.hpp"
#include "ffwd/data/split.hpp"
#include "ffwd/losses/gaussian_nll.hpp"
#include "ffwd/losses/per_head.hpp"
#include "ffwd/network/blend.hpp"
#include "ffwd/network/clipping.hpp"
#include "ffwd/network/derivatives.hpp"
#include "ffwd/network/metrics.hpp"
#include "ffwd/network/network.hpp"
#include "ffwd/network/precision_error.hpp"
#include "ffwd/network/scaling.hpp"
#include "ffwd/network/tape.hpp"
#include "ffwd/optimizers/soap.hpp"
#include "ffwd/predictor.hpp"
#include "ffwd/training/progress.hpp"
#include "ffwd/training/trainer.hpp"
