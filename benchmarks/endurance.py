"""Five million rows with huge, tiny and constant values: does Scorecard stay sound?"""

from collections.abc import Iterator

import numpy as np

import streamrules
from evaluators import prequential
from streamrules.data.block import Block, Categorical


class Extremes(streamrules.Stream):
    def blocks(self) -> Iterator[Block]:
        random, size = np.random.default_rng(0), 10_000
        for _ in range(500):
            a, b, noise = random.random((3, size))
            columns = {
                "huge": np.where(random.random(size) < 0.001, 1e308, a * 1e200),
                "tiny": b * 1e-200,
                "constant": np.ones(size),
                "wild": random.choice([1.7e308, -1.7e308, 5e-324, 0, 1], size),
            }
            yield Block(
                columns, Categorical((a + b + noise / 5 > 1.1).astype(np.int64), (False, True))
            )


if __name__ == "__main__":
    model = streamrules.Scorecard()
    windows = prequential(model, Extremes(), window=500_000).windows
    print(windows[["row", "accuracy", "rules"]].to_string(index=False))
    print("all points finite:", np.isfinite(model.to_frame()["points(True)"]).all())
