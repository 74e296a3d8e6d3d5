"""Studies on a real Dask scheduler, with worker processes on loopback."""

import concurrent.futures
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pandas as pd
import pytest

from evaluators import experiment, load_study
from generators import SEA
from streamrules import IDRA, InputError, read

STUDY = """
seeds = [1, 2, 3]
[learners]
IDRA = "idra:warmup=100"
tree = "river:tree.HoeffdingTreeClassifier"
[streams]
sea = "sea:concept_length=500,noise=0.1"
rows = { file = "rows.csv", shuffle = true }
"""
CSV = "a,y\n" + "1,p\n2,q\n3,p\n" * 200


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self._file = f"--scheduler-file={folder / 'scheduler.json'}"
        self.scheduler = self._start("scheduler", "--port=0", "--no-show")
        client = distributed.Client(scheduler_file=self._file.partition("=")[2], timeout=120)
        self.client = stack.enter_context(client)
        self.address = client.scheduler.address

    def _start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, self._file, "--host=127.0.0.1", *options]
        process = subprocess.Popen(
            [*command, "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
            cwd=self._folder,
            # One lost worker is put up with, and not two for the same cell.
            env=os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"},
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def add_workers(self, count):
        for _ in range(count):
            self._start("worker", "--nthreads=1", "--no-nanny")
        self.client.wait_for_workers(count, timeout=120)


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.fixture
def study(file):
    file(CSV, "rows.csv")
    return file(STUDY, "study.toml")


def assert_same(one, other):
    untimed = (study.results.query("measure != 'seconds'") for study in (one, other))
    pd.testing.assert_frame_equal(*untimed, check_exact=True)
    pd.testing.assert_frame_equal(one.curves, other.curves, check_exact=True)
    assert one.failures.empty


def before_each_cell(cluster, action):
    """Make the workers call `action(number)`, with the number of cells that each has begun."""

    def install():
        from evaluators.experiments.cell import Cell

        run, begun = vars(Cell).get("plain_run", Cell.run), []
        Cell.plain_run = run
        Cell.run = lambda cell, key: begun.append(key) or action(len(begun)) or run(cell, key)

    cluster.client.run(install)


def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed(
    cluster, study, cli, monkeypatch
):
    local = experiment(study, output="local")
    cluster.add_workers(2)
    cli("experiment", study, "--scheduler", cluster.address)
    assert_same(load_study("results/study"), local)

    victim, grave = min(cluster.client.run(os.getpid).values()), Path("grave").absolute()

    def die_in_the_second_cell(number):
        if os.getpid() == victim and number == 2:
            grave.touch()
            os._exit(9)
        time.sleep(0.2)  # So that the other worker does not take all the cells.

    before_each_cell(cluster, die_in_the_second_cell)
    assert_same(experiment(study, output="killed", scheduler=cluster.address), local)
    assert grave.exists()
    assert len(cluster.client.nthreads()) == 1

    # The one that is left must get the cells, and notice that their file has changed.
    rows = study.with_name("rows.csv")
    before_each_cell(cluster, lambda _: rows.write_text(CSV + "1,q\n") and None)
    failures = experiment(study, output="changed", scheduler=cluster.address).failures
    assert failures["stream"].tolist() == ["rows"] * 6
    assert "the worker has other data" in failures["error"][0]

    # Nor may a relative path find the worker's own file of that name.
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("rows.csv").write_text(CSV)
    plan = {"learners": {"a": "idra:warmup=100"}, "streams": {"rows": read("rows.csv")}}
    (error,) = experiment(plan, scheduler=cluster.address).failures["error"]
    assert "the worker has other data" in error


def test_a_killed_study_of_objects_and_user_modules_resumes(cluster, file, tmp_path, monkeypatch):
    monkeypatch.chdir(file("from streamrules import CREA as Custom", "user_learner.py").parent)
    plan = {
        "seeds": [1, 2],
        "learners": {"object": IDRA(warmup=100), "module": "user_learner:Custom:warmup=100"},
        "streams": {"object": SEA(concept_length=200, noise=0.1)},
    }
    cluster.add_workers(1)
    before_each_cell(cluster, lambda number: number == 3 and time.sleep(1) is None and os._exit(9))
    with concurrent.futures.ThreadPoolExecutor() as thread:
        running = thread.submit(experiment, plan, output="killed", scheduler=cluster.address)
        while cluster.client.nthreads() and not running.done():
            time.sleep(0.05)
        kept = list(Path("killed/cells").iterdir())
        cluster.add_workers(1)
        running.result()
    assert len(kept) == 2
    for path in set(Path("killed/cells").iterdir()) - set(kept):
        path.unlink()
    before_each_cell(cluster, lambda number: Path(f"begun-{number}").touch())
    resumed = experiment(plan, output="killed", scheduler=cluster.address)
    assert len(list(tmp_path.glob("begun-*"))) == 2
    assert_same(resumed, experiment(plan, output="local"))


def test_a_cell_that_kills_every_worker_ends_the_study(cluster, file, tmp_path):
    cluster.add_workers(2)
    before_each_cell(cluster, lambda _: os._exit(9))
    study = file('[learners]\na = "idra"\n[streams]\nb = "sea"', "study.toml")
    with pytest.raises(InputError, match=r"finished cells are kept.*KilledWorker"):
        experiment(study, output=tmp_path, scheduler=cluster.address)


def test_a_missing_or_lost_cluster_is_reported(cluster, study, cli, monkeypatch):
    monkeypatch.setattr("evaluators.experiments.cluster.PATIENCE", 2)
    command = ("experiment", study, "--scheduler", cluster.address)
    assert "not both" in cli.refuses(*command, "--jobs", 2)
    assert "has no workers" in cli.refuses(*command)

    cluster.add_workers(1)
    begun = Path("begun").absolute()
    before_each_cell(cluster, lambda _: begun.touch() or time.sleep(600))
    with concurrent.futures.ThreadPoolExecutor() as thread:
        running = thread.submit(experiment, study, scheduler=cluster.address)
        while not (begun.exists() or running.done()):
            time.sleep(0.05)
        cluster.client.close()
        cluster.scheduler.kill()
        with pytest.raises(InputError, match="the cluster could not go on"):
            running.result()
    with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
        experiment(study, scheduler=cluster.address)
