"""A Kalman filter for a number, and the measures of a regressor, from their definitions."""

import numpy as np


def kalman_step(weights, covariance, noise, features, target, weight, clip, rate, usual_range):
    spread = features @ covariance @ features
    limit = max(clip * np.sqrt(noise + spread), usual_range)
    error = np.clip(target - features @ weights, -limit, limit)
    gain = covariance @ features / (noise / weight + spread)
    residual = error**2 * noise / (noise + spread)
    return (
        weights + gain * error,
        covariance - np.outer(gain, features @ covariance),
        noise + rate * (residual - noise),
    )


def errors(learner, rows, delay, warmup):
    """Return the RMSE of a learner, of the mean and of no change, by a plain loop."""
    known, lines = [], []
    for number, (x, y) in enumerate(rows):
        if known and number >= warmup:
            lines.append([learner.predict_one(x) - y, np.mean(known) - y, known[-1] - y])
        if number >= delay:
            learner.learn_one(*rows[number - delay])
            known.append(rows[number - delay][1])
    return np.sqrt(np.mean(np.square(lines), axis=0))
