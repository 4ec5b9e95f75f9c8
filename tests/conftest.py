import io
import os
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings

import rattan
from rattan.cli.main import main
from rattan.demo.phrasebook import phrasebook
from tests.helpers import TINY, write_lines

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None
)
settings.load_profile("seeded")

# The tensors are tiny, so more threads would only wait for each other.
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # make leaves these out by name, and `make gpu-tests` refuses to start without a GPU.
    return report if item.get_closest_marker("gpu") else failing_a_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failing_a_skip_in_ci((yield))


def failing_a_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        *_, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {reason}"
    return report


@pytest.fixture
def no_traced_scan(monkeypatch):
    """As for a model too large for the JIT's kernels, whose steps PyTorch's compiler gets."""
    monkeypatch.setattr("rattan.runtime.traced_scan._MAX_WEIGHTS", {})


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def entries():
    return phrasebook(1560)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory, entries):
    """Keyword arguments of `rattan.train` for a small synthetic corpus."""
    folder = tmp_path_factory.mktemp("corpus")
    return {
        role: (
            write_lines(folder / f"{role}.en", [entry.english for entry in part]),
            write_lines(folder / f"{role}.vi", [entry.vietnamese for entry in part]),
        )
        for role, part in {"train": entries[60:], "dev": entries[:20]}.items()
    }


@pytest.fixture(scope="session")
def trees(corpus, entries):
    """The same corpus, with its sources as dependency trees."""
    parts = {"train": entries[60:], "dev": entries[:20]}
    return {
        role: (
            write_lines(Path(f"{source}.conllu"), [entry.conllu for entry in parts[role]]),
            target,
        )
        for role, (source, target) in corpus.items()
    }


@pytest.fixture(scope="session")
def unseen(entries):
    return entries[20:60]


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, corpus):
    """A subword model that translates the corpus passably. Tests only read it."""
    out = tmp_path_factory.mktemp("model")
    recipe = {
        "num_units": 48,
        "num_train_steps": 400,
        "learning_rate": 0.01,
        "init_weight": 0.3,
        "dropout": 0,
    }
    sizes = {"subword_option": "bpe", "vocab_size": 600, "batch_size": 32, "steps_per_stats": 20}
    rattan.train(**corpus, out=out, quiet=True, precision="float32", **TINY | recipe | sizes)
    return out


@pytest.fixture(scope="session")
def model(model_folder):
    return rattan.load(model_folder, device="cpu", precision="float32")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def is_one_line_error(self, *fragments):
        assert (self.status, self.out, self.err.count("\n")) == (1, "", 1), self
        assert all(str(fragment) in self.err for fragment in fragments), self.err
        return True


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the `rattan` command in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
