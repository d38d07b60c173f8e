// The training loop, and the passes over a data set that precede it.
#include "unit.hpp"
// unit.hpp comes first.
#include "ffwd/automl/fit/piecewise_linear_encoder_impl.hpp"
#include "ffwd/data/column_statistics_impl.hpp"
#include "ffwd/io/mnist/mnist_reader_impl.hpp"
#include "ffwd/optimizers/updater_factory_impl.hpp"
#include "ffwd/training/runs.hpp"

namespace ffwd::detail {

FFWD_INSTANTIATE(struct, UpdaterFactory);
FFWD_INSTANTIATE(class, TrainingLoop);
FFWD_INSTANTIATE(struct, ColumnStatistics);
FFWD_INSTANTIATE(class, fitting::PiecewiseLinearEncoder);
FFWD_INSTANTIATE(struct, MnistReader);

}  // namespace ffwd::detail
