"""Other libraries' searches. Each builder gives `(dtype, query(queries, k))`, or None where it does not apply.

Every peer has all cores and its quickest dtype; the float32 ones count although they are not exact. For cosine they
get unit vectors and p=2, with the normalizing left out of their time.
"""

import logging
import warnings

import faiss
import numpy as np
import sklearn
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearnex import neighbors as intel_neighbors

MOST_TREE_FEATURES = 72  # past this, each library's own scan beats its tree

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
logging.getLogger("sklearnex").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="sklearn")


def _metric(p):
    return {"metric": "chebyshev"} if p == np.inf else {"p": p}


def _estimator(module, algorithm, points, p):
    fitted = module.NearestNeighbors(algorithm=algorithm, n_jobs=-1, **_metric(p)).fit(points)
    return points.dtype, fitted.kneighbors


def sklearn_scan(points, p):
    return _estimator(neighbors, "brute", points, p)


def sklearn_tree(points, p):
    if points.shape[1] > MOST_TREE_FEATURES:
        return None
    fitted = neighbors.NearestNeighbors(algorithm="kd_tree", n_jobs=-1, **_metric(p)).fit(points)
    return points.dtype, lambda queries, k: (fitted._tree.query if len(queries) == 1 else fitted.kneighbors)(queries, k)


def intelex_scan(points, p):
    return _estimator(intel_neighbors, "brute", points.astype(np.float32), p)


def intelex_tree(points, p):
    if p != 2 or points.shape[1] > MOST_TREE_FEATURES:
        return None
    return _estimator(intel_neighbors, "kd_tree", points.astype(np.float32), p)


def faiss_flat(points, p):
    metric = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}.get(p, faiss.METRIC_Lp)
    index = faiss.IndexFlat(points.shape[1], metric)
    index.metric_arg = p
    index.add(points.astype(np.float32))
    return np.float32, index.search


def panorama(points, p):
    features = points.shape[1]
    if p != 2 or features < 16:
        return None
    levels = faiss.IndexFlatL2Panorama(features, min(8, features // 8) if features < 256 else 16, 512)
    index, points = faiss.IndexPreTransform(faiss.PCAMatrix(features, features), levels), points.astype(np.float32)
    index.train(points[:20_000])
    index.add(points)
    return np.float32, index.search


def ckdtree(points, p):
    if points.shape[1] > MOST_TREE_FEATURES:
        return None
    tree = cKDTree(points, balanced_tree=False)
    return np.float64, lambda queries, k: tree.query(queries, k, p=p, workers=1 if len(queries) == 1 else -1)


def pykdtree(points, p):
    if p != 2 or points.shape[1] > MOST_TREE_FEATURES:
        return None
    return np.float32, KDTree(points.astype(np.float32)).query


PEERS = (pykdtree, ckdtree, faiss_flat, panorama, intelex_scan, intelex_tree, sklearn_scan, sklearn_tree)
