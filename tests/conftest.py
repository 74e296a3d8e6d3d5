import os
import shutil
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from streamrules.cli.app import main

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
# For CI's further runs of the same tests: uncompiled, with the checks on, at the lowest versions.
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark import sql

    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # Starts sooner.
            "spark.sql.execution.arrow.maxRecordsPerBatch": 40,  # Splits a key's rows.
            "spark.sql.session.timeZone": "Europe/Madrid",
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            "spark.ui.enabled": False,
        }
        session = sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


class Program:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments):
        """Run a command that must succeed, and return what it printed."""
        status = main([str(argument) for argument in arguments])
        self.out, self.err = self._capsys.readouterr()
        assert status == 0, self.err
        return self.out

    def refuses(self, *arguments):
        """Run a command that must be refused, and return its one line of complaint."""
        assert main([str(argument) for argument in arguments]) == 2
        self.out, self.err = self._capsys.readouterr()
        assert self.out == ""
        (line,) = [line for line in self.err.splitlines() if not line.startswith("warning:")]
        return line


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(capsys)
