import pytest

from evaluators import experiment
from evaluators.experiments import outputs


@pytest.fixture
def study_of(tmp_path, monkeypatch):
    """Run a study that is given in parts. It draws nothing, since that takes most of the time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outputs, "write", lambda *arguments: None)

    def run(learners, streams=None, *, output="out", jobs=1, **rest):
        streams = streams or {"sea": "sea:concept_length=200,noise=0.1"}
        plan = {"learners": learners, "streams": streams, **rest}
        study = experiment(plan, output=output, jobs=jobs)
        assert study.failures["error"].tolist() == []
        return study

    return run
