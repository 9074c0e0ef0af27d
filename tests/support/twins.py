"""scikit-learn's transformers as version 1.9 defines them, under every version that we allow."""

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import KBinsDiscretizer, QuantileTransformer, TargetEncoder


class LinearQuantiles(QuantileTransformer):
    """Version 1.10 takes `averaged_inverted_cdf` quantiles."""

    def fit(self, X):
        self.set_params(n_quantiles=min(self.n_quantiles, len(X)))
        super().fit(X)
        self.quantiles_ = np.percentile(X, self.references_ * 100, axis=0, method="linear")
        return self


class MergedBins(KBinsDiscretizer):
    """Version 1.8 takes linear quantiles by default, and 1.10 keeps a last bin of no width."""

    def __init__(self, n_bins, strategy="quantile"):
        super().__init__(
            n_bins,
            encode="ordinal",
            strategy=strategy,
            quantile_method="averaged_inverted_cdf",
            subsample=None,
        )

    def fit(self, X, y=None):
        super().fit(X)
        for at, edges in enumerate(self.bin_edges_):
            self.bin_edges_[at] = np.unique(edges)
        return self


class FoldedTargetEncoder(TargetEncoder):
    """`folds` has each training row's fold. Version 1.8 cannot be given those."""

    def __init__(self, folds=None, smooth="auto"):
        super().__init__(target_type="continuous", smooth=smooth)
        self.folds = folds

    def fit_transform(self, X, y):
        values, y, encoded = np.asarray(X), np.asarray(y, float), np.empty(X.shape)
        for fold in np.unique(self.folds):
            is_in = np.equal(self.folds, fold)
            encoded[is_in] = clone(self).fit(values[~is_in], y[~is_in]).transform(values[is_in])
        self.fit(X, y)
        return encoded
