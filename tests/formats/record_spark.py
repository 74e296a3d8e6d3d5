"""Records a checkpoint of `predict_by_key`, and what its query answers next.

Run it once per release, with that release importable:
`python -m tests.formats.record_spark tests/formats/N`. The rows come from Spark's
`rate-micro-batch` source, since a file source would write absolute paths into the checkpoint.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from streamrules import IDRA, VFDR, Recipe
from streamrules.spark import predict_by_key

ROWS_PER_BATCH = 60
COLUMNS = [
    # The shop "late" opens in the second micro-batch, so it gets the learner that has a delay.
    f"if(value >= {ROWS_PER_BATCH} and value % 2 = 0, 'late', 'prompt') as shop",
    "value as t",
    "value * 7 % 11 * 1.0d as size",
    "if(value % 3 = 0, 'red', 'blue') as colour",
    "case when value % 13 = 0 then null when value * 7 % 11 > 4 + value % 3 then 'big' "
    "else 'small' end as y",
]


def delayed():
    model = VFDR()
    model.recipe = Recipe(target="y", delay=5)
    return model


def next_answers(spark, checkpoint, learner):
    """Start the query from its checkpoint, and return the result of one more micro-batch."""
    source = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", ROWS_PER_BATCH)
    rows, answers = source.load().selectExpr(*COLUMNS), []
    writer = predict_by_key(rows, learner, key="shop", order="t", target="y").writeStream
    writer = writer.foreachBatch(lambda batch, _: answers.extend(batch.collect()))
    query = writer.trigger(availableNow=True).start(checkpointLocation=str(checkpoint))
    query.awaitTermination()
    return sorted((row.asDict() for row in answers), key=lambda row: row["t"])


def record(folder):
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {"spark.sql.shuffle.partitions": 2, "spark.ui.enabled": False}
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    folder.mkdir()
    with tempfile.TemporaryDirectory() as checkpoint:
        next_answers(spark, checkpoint, IDRA(warmup=10))
        next_answers(spark, checkpoint, delayed())
        shutil.make_archive(folder / "checkpoint", "zip", checkpoint)
        answers = next_answers(spark, checkpoint, delayed())
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]) / "spark")
