#pragma once

#include "ffwd/optimizers/elementwise_updater.hpp"
#include "ffwd/optimizers/layerwise_updater.hpp"
#include "ffwd/optimizers/row_sparse_updater.hpp"

namespace ffwd::detail {

template <class S>
ParameterUpdater<S>* UpdaterFactory<S>::make_elementwise(const UpdaterParams<S>& params) {
  return new ElementwiseUpdater<S>(params);
}

template <class S>
ParameterUpdater<S>* UpdaterFactory<S>::make_row_sparse(const UpdaterParams<S>& params) {
  return new RowSparseUpdater<S>(params);
}

template <class S>
ParameterUpdater<S>* UpdaterFactory<S>::make_layerwise(const UpdaterParams<S>& params) {
  return new LayerwiseUpdater<S>(params);
}

}  // namespace ffwd::detail
