"""The history features, row by row from their definition."""

import math

import pandas as pd

DAY = pd.Timedelta(days=1)


def outcomes_of(log, delay=None, otherwise=None):
    """Return each outcome as (due, time, id, row, label). The log has id, at, known and y."""
    outcomes, delay = [], pd.Timedelta(str(delay or 0).replace("d", "D"))
    for number, row in enumerate(log.to_dict("records")):
        label, end = None if pd.isna(row["y"]) else row["y"], row["at"] + delay
        known = row.get("known", row["at"])
        if otherwise is not None:
            label, due = label if label is not None and known <= end else otherwise, end
        else:
            due = max(end, known)
        if label is not None:
            outcomes.append((due, row["at"], row.get("id", number), number, label))
    return sorted(outcomes)


def features(log, key, positive=None, **timing):
    keys, times, lines = log[key].tolist(), log["at"].tolist(), []
    outcomes = outcomes_of(log, **timing)
    for row_key, now in zip(keys, times, strict=True):
        if pd.isna(row_key):
            lines.append([math.nan] * 7)
            continue
        earlier = [t for k, t in zip(keys, times, strict=True) if k == row_key and t < now]
        labels = [y for due, t, _, row, y in outcomes if keys[row] == row_key and t < now >= due]
        values = labels if positive is None else [y == positive for y in labels]
        lines.append(
            [len(earlier), *(sum(t >= now - n * DAY for t in earlier) for n in (1, 30))]
            + [(now - max(earlier)) / DAY if earlier else math.nan]
            + [sum(values[-n:]) / len(values[-n:]) if values else math.nan for n in (3, 30, 300)]
        )
    parts = ("rows", "rows_1d", "rows_30d", "days_since", "rate_3", "rate_30", "rate_300")
    return pd.DataFrame(lines, columns=[f"{key}_{part}" for part in parts], dtype=float)
