"""The learned metric.

A small *guide*, an additive model blended with boosted trees, scores each row. A row's point is its features' ranks,
weighted by their use to the guide, and then that score. The guide is fitted once for each of a few folds of the rows,
without that fold, so a training row is scored by one that never saw its label. A query gets the mean of them all.

It is written here because no library measured as well. LightGBM alone is 2 to 3 points behind in AUC and R²
(benchmarks/learned.py), and CatBoost mostly takes over twice as long to fit. Neither stores a model as plain
arrays that a kernel can score in microseconds.
"""
