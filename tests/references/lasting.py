"""The blend and the lasting member from their formulas, with dense NumPy algebra."""

import numpy as np
from scipy.special import expit, softmax

from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.constants import CUTOFF


def blend_step(shares, covariance, noise, scores, label, frequency, late):
    """Return the three after one Kalman step in information form. `scores` is [member, score]."""
    covariance = covariance + np.diag((1e-7 if late else 1e-6) * (covariance.diagonal() < 0.1))
    scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    p = softmax(shares @ scores)
    genuine, centred = (1 - noise) * p[label], scores - (scores @ p)[:, None]
    trust = genuine / (genuine + min(noise / len(p), frequency**2))
    noise = np.clip(noise + 0.002 * (1 - trust - noise), 0.003, 0.4)
    trust = max(trust, 0.3 * late)
    if len(p) == 2:
        h = max(p[0] * p[1], 0.1 * (1 - p[label]))
        information = h * np.outer(scores[:, 1], scores[:, 1])
    else:
        information = centred * np.maximum(p, 0.1 * (np.arange(len(p)) == label)) @ centred.T
    covariance = np.linalg.inv(np.linalg.inv(covariance) + trust * information)
    return in_bounds(shares + trust * covariance @ centred[:, label], covariance), covariance, noise


def in_bounds(shares, covariance):
    for _ in range(c.PROJECTIONS):
        for k in range(len(shares)):
            if shares[k] < 0:
                shares = shares - covariance[k] * shares[k] / covariance[k, k]
                shares[k] = 0
        shares = shares - covariance.sum(axis=1) * max(shares.sum() - 1.2, 0) / covariance.sum()
    shares = shares.clip(min=0)
    return shares * min(1.2 / shares.sum(), 1)


def design(terms, used, rows):
    """Return [row, term]."""
    columns = []
    for term, tests in zip(terms.info[:used], terms.tests, strict=False):
        holds = np.full(len(rows), float(term["kind"] != CUTOFF))
        for place, (column, low, high) in enumerate(tests[: term["size"]].tolist()):
            x = rows[:, column]
            if term["scale"] and place == 0:
                holds = np.nan_to_num((x.clip(low, high) - term["centre"]) * term["scale"])
            else:
                holds *= np.isnan(x) if np.isnan(low) else (low < x) & (x <= high)
        if term["grouped"]:
            holds *= np.isin(rows[:, term["group_column"]], term["group"][: term["grouped"]])
        columns.append(holds)
    return np.column_stack(columns)


def moments(X, points, labels):
    """Return the residuals and curvatures, each as [row, score]."""
    logits = X @ points.T
    if len(points) == 1:
        p, truth = expit(logits), labels[:, None]
    else:
        p, truth = softmax(logits, axis=1), np.eye(len(points))[labels]
    return truth - p, np.maximum(p * (1 - p), 0.1 * abs(truth - p))


def worth(hessian, target, chosen):
    """Return twice the loss that these terms save, when refitted together."""
    parts = zip(hessian[:, chosen][:, :, chosen], target[:, chosen], strict=True)
    return sum(b @ np.linalg.solve(h, b) for h, b in parts)


def best_band_gain(g, h, values, cuts):
    def part(rows):
        return (g[rows].sum(axis=0) ** 2 / (h[rows].sum(axis=0) + 2)).sum()

    bands = [(low < values) & (values <= high) for low in cuts for high in cuts if low < high]
    return max([0, *(part(band) + part(~band) - part(slice(None)) for band in bands)])


def kalman_update(shares, covariance, drift, inputs, errors, curvatures):
    """Take in several observations at once. `inputs` is [member, observation]."""
    covariance = covariance + np.diag(drift * (covariance.diagonal() < 0.1))
    covariance = np.linalg.inv(np.linalg.inv(covariance) + inputs * curvatures @ inputs.T)
    return in_bounds(shares + covariance @ inputs @ errors, covariance), covariance


def ordinal_blend_step(shares, covariance, leads, grade, drift):
    """Each cut-off is a question of its own. `leads` is [member, cut-off]."""
    p = expit(shares @ leads)
    errors = (grade > np.arange(len(p))) - p
    curvatures = np.maximum(p * (1 - p), 0.1 * abs(errors))
    return kalman_update(shares, covariance, drift, leads, errors, curvatures)


def numeric_blend_step(shares, covariance, scores, target, variance, usual_range, drift):
    """Return the shares, their covariance and the variance of the error."""
    limit = max(3.5 * np.sqrt(variance), usual_range)
    error = np.clip(target - shares @ scores, -limit, limit)
    step = kalman_update(
        shares, covariance, drift, scores[:, None], [error / variance], 1 / variance
    )
    return *step, 0.99 * variance + 0.01 * error**2
