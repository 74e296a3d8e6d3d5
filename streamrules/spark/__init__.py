"""One model per key on Spark Structured Streaming. See docs/scaling-out.md."""

from streamrules.extras import require

require("pyspark", "spark")

from streamrules.spark.query import models_by_key, predict_by_key  # noqa: E402

__all__ = ["models_by_key", "predict_by_key"]
