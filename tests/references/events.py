"""The features of events, and snapshots, one row at a time and straight from their definitions."""

import collections
import math
from datetime import datetime, timedelta

import pandas as pd

DAY = timedelta(days=1)


def moment(cell):
    """A date alone counts from its last microsecond."""
    time = datetime.fromisoformat(cell)
    return time if ":" in cell else time + DAY - timedelta(microseconds=1)


def common_values(cells):
    counts = collections.Counter(cell for cell in cells if not pd.isna(cell))
    commonest = sorted(counts, key=lambda value: (-counts[value], value))[:12]
    if sum(counts[value] for value in commonest) < len(cells) / 2:
        return []
    return [value for value in commonest if counts[value] >= 0.005 * len(cells)]


def mean(events, column):
    amounts = [event[column] for event in events if not pd.isna(event[column])]
    return math.fsum(amounts) / len(amounts) if amounts else math.nan


def features(rows, table, key, name, numbers, categories, days=(7, 30, 90, 365), lag=timedelta()):
    values = {column: common_values(table[column]) for column in categories}
    every = [event | {"time": moment(event["time"])} for event in table.to_dict("records")]
    found = []
    for row in rows.to_dict("records"):
        now, x = datetime.fromisoformat(row["time"]), {}
        past = [e for e in every if not pd.isna(e[key]) and e["time"] < now - lag]
        past = [e for e in past if not pd.isna(row[key]) and e[key] == row[key]]

        def since(events, end=max, now=now):
            return (now - end(e["time"] for e in events)) / DAY if events else math.nan

        x["days_since"], x["days_since_first"] = since(past), since(past, min)
        latest = [e for e in past if e["time"] == max(other["time"] for other in past)]
        for column in numbers:
            x[f"{column}_last"] = mean(latest, column)
        for column in categories:
            for value in values[column]:
                x[f"{column}_{value}_days_since"] = since([e for e in past if e[column] == value])
        for length in (*days, None):
            window = "all" if length is None else f"{length}d"
            inside = [e for e in past if length is None or e["time"] >= now - lag - length * DAY]
            x[f"count_{window}"] = len(inside)
            x[f"occasions_{window}"] = len({e["time"] for e in inside})
            for column in numbers:
                amounts = [e[column] for e in inside if not pd.isna(e[column])]
                x[f"{column}_sum_{window}"] = math.fsum(amounts)
                x[f"{column}_mean_{window}"] = mean(inside, column)
            for column in categories:
                for value in values[column]:
                    x[f"{column}_{value}_count_{window}"] = sum(e[column] == value for e in inside)
        found.append({f"{key}_{name}_{n}": math.nan if pd.isna(row[key]) else x[n] for n in x})
    return pd.DataFrame(found)


def snapshots(table, key, moments, active, horizon, total=None):
    """Return the time, key and outcome of each row."""
    events = [e | {"time": moment(e["time"])} for e in table.dropna(subset=key).to_dict("records")]
    last, rows = max(map(moment, table["time"])), []
    for now in moments:
        for name in sorted({e[key] for e in events if now - active <= e["time"] < now}):
            later = [e for e in events if e[key] == name and now <= e["time"] < now + horizon]
            y = "active" if later else "lapsed"
            if total:
                y = round(math.fsum(e[total] for e in later if not pd.isna(e[total])), 6)
            rows.append((now, name, y if now + horizon <= last else None))
    return rows
