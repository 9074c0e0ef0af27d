"""The scikit-learn estimator. Users import it from `scalers.sklearn`."""
