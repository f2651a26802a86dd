"""Descriptions of a table for its report. They include the test rows, and nothing is chosen or scored by them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.subsets import f_scores, ranking, unit_columns
from jaxopt_meta.learn.validation import sample

_DENSITIES, _LISTED, _BINS = 12, 50, 40


def densities(frame: pd.DataFrame, data: Labelled) -> list[dict[str, Any]]:
    """For the features with the highest F, each class's smoothed density, or its share of each category."""
    shown = []
    for name in _best(frame, data.y, _DENSITIES):
        known, classes = frame[name].dropna(), range(len(data.classes))
        y = data.y[frame[name].notna()]
        if known.dtype.kind == "f":
            edges = np.linspace(known.quantile(0.002) - 1e-9, known.quantile(0.998) + 1e-9, _BINS + 1)
            counts = np.array([np.histogram(known[y == c], edges)[0] for c in classes], float)
            counts = counts @ stats.norm.pdf(np.subtract.outer(np.arange(_BINS), np.arange(_BINS)), scale=1.5)
            at, width = ((edges[1:] + edges[:-1]) / 2).tolist(), np.ptp(edges) / _BINS or 1
        else:
            table = pd.crosstab(y, known.astype(str).to_numpy()).reindex(classes, fill_value=0).iloc[:, :_DENSITIES]
            counts, at, width = table.to_numpy(float), list(table.columns), 1
        shown.append({"name": name, "at": at, "heights": counts / counts.sum(1, keepdims=True).clip(1e-9) / width})
    return shown


def relevance(frame: pd.DataFrame, data: Labelled, chosen: list[str]) -> dict[str, Any]:
    """Univariate scores and correlations: of all features if they are few, or else of the best chosen ones."""
    from sklearn.feature_selection import mutual_info_classif

    frame = frame if frame.shape[1] <= _LISTED else frame[chosen]
    frame = frame[_best(frame, data.y, _LISTED)]
    preparation = Preparation.fit(frame)
    x, owners, rows = preparation(frame), preparation.owners, []
    few = sample(data.y, 0)  # for the mutual information of numbers, which searches for each row's neighbours
    codes = np.empty(frame.shape)  # numbers, or the categories' places in order of their share of the last class
    for place, (name, score) in enumerate(zip(frame, f_scores(x, data.y, owners), strict=True)):
        own, categorical = x[:, owners == place], name in preparation.categories
        codes[:, place] = own @ ((data.y == data.y.max()) @ own / own.sum(0).clip(1)) if categorical else own[:, 0]
        cells = own.argmax(1) if categorical else np.searchsorted(np.quantile(own, [0.25, 0.5, 0.75]), own[:, 0])
        test = stats.chi2_contingency(pd.crosstab(cells, data.y), correction=False)
        column, y = (cells, data.y) if categorical else (own[few, 0].astype(float), data.y[few])
        information = mutual_info_classif(column[:, None], y, discrete_features=categorical, random_state=0)[0]
        rows.append([name, name in chosen, test.statistic, test.pvalue, max(score, 0), information])
    units = unit_columns(codes)
    return {"relevance": rows, "correlations": units @ units.T}


def _best(frame: pd.DataFrame, y: np.ndarray, count: int) -> list[str]:
    preparation = Preparation.fit(frame)
    return list(frame.columns[ranking(preparation(frame), y, preparation.owners)[:count]])
