import functools
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from streamrules import Scorecard
from streamrules.cli.app import main
from tests.samples import free_port, loans
from tests.services import clock, server, start  # noqa: F401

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
def learner():
    (model := Scorecard()).learn_many(*loans())
    return model


@pytest.fixture(scope="session")
def card(learner):
    return learner.freeze()


@pytest.fixture(scope="session")
def applicants():
    """New rows, with unseen and missing values, and some exactly at round numbers."""
    X, _ = loans(300, seed=1)
    X.loc[::11, "job"], X.loc[::13, "home"], X.loc[::7, "debt"] = "monk", None, 2.0
    return X.assign(age=X.age.mask(X.index % 17 == 0))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql")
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


@pytest.fixture(scope="session")
def postgresql():
    """A connection to a server of the tests' own, on loopback."""
    psycopg = pytest.importorskip("psycopg")
    programs = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not (initdb := next(filter(None, programs), None)):
        pytest.skip("needs PostgreSQL's server programs, such as initdb, on the PATH")
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # It refuses root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run = functools.partial(
            subprocess.run, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL
        )
        run([initdb, "-D", "db", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"])
        control, port = [Path(initdb).with_name("pg_ctl"), "-D", "db", "-w"], free_port()
        run([*control, "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start"])
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True
            ) as connection:
                yield connection
        finally:
            run([*control, "-m", "immediate", "stop"])


@pytest.fixture
def page():
    """A page in a real browser. It fails the test if it has an error, or loads from elsewhere."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium or Chrome on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-quic"])
        page, faults = browser.new_page(), []
        local = ("file:", "data:", "http://127.0.0.1:", "http://owner:s3cret@127.0.0.1:")
        page.on(
            "request", lambda request: request.url.startswith(local) or faults.append(request.url)
        )
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        yield page
        browser.close()
    assert faults == []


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


def pytest_runtest_setup(item):
    if item.get_closest_marker("moa") and not (find_spec("capymoa") and shutil.which("java")):
        pytest.skip('needs Java, and the extra moa: pip install -e ".[test,moa]"')
