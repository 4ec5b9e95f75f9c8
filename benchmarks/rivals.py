"""OpenNMT-py and Eole, set up to train their nearest models to Rattan's presets."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.watch import Trainer
from rattan.runtime.precision import fastest_precision

# Both log "source/target tok/s".
_SPEED = r"\d+/\s*(\d+) tok/s"
_STEPS = 12_000
_LONGEST = 50

EOLE_LSTM: dict[str, Any] = {
    "architecture": "custom",
    "layers": 2,
    "input_feed": 1,
    "embeddings": {"position_encoding_type": None},
    "encoder": {"encoder_type": "brnn"},
    "decoder": {"decoder_type": "rnn"},
}


@dataclass(frozen=True, kw_only=True)
class Job:
    corpus: Path
    work: Path
    units: int
    steps_per_report: int
    gpu: bool


def are_installed(python: str) -> bool:
    probe = "import importlib.util as u; exit(not (u.find_spec('onmt') and u.find_spec('eole')))"
    return subprocess.run([python, "-c", probe]).returncode == 0


def recurrent_trainers(python: str, job: Job, **changes: Any) -> list[Trainer]:
    """Each rival's `iwslt15` LSTM, at every precision that it offers, the likely fastest first."""
    attention = {"global_attention": changes.get("global_attention", "general")}
    cell = {"rnn_type": changes.get("rnn_type", "LSTM")}
    model = EOLE_LSTM | {"layers": changes.get("layers", 2)}
    model |= {"encoder": model["encoder"] | cell, "decoder": model["decoder"] | cell | attention}
    return [
        *(eole(python, job, precision, model) for precision in eole_precisions(job)),
        *(opennmt(python, job, precision, **changes) for precision in opennmt_precisions(job)),
    ]


def eole_transformer(*, layers: int, heads: int, feedforward_size: int) -> dict[str, Any]:
    return {
        "architecture": "transformer",
        "layers": layers,
        "heads": heads,
        "transformer_ff": feedforward_size,
        "mlp_activation_fn": "gelu",
        "embeddings": {"position_encoding_type": "SinusoidalConcat"},
    }


def opennmt_precisions(job: Job) -> list[str]:
    return ["fp32", "fp16"] if job.gpu else ["fp32"]


def eole_precisions(job: Job) -> list[str]:
    """A processor without bfloat16 instructions would emulate them, many times more slowly."""
    has_bfloat16 = job.gpu or fastest_precision(torch.device("cpu")) == "bfloat16"
    return ["bf16"] * has_bfloat16 + opennmt_precisions(job)


def opennmt_gru(python: str, job: Job) -> list[Trainer]:
    """The `dl4mt` recipe with a half-width encoder, additive attention and input feeding."""
    ready(job)
    like_dl4mt = {
        "rnn_type": "GRU",
        "layers": 1,
        "global_attention": "mlp",
        "batch_size": 50,
        "optim": "adadelta",
        "dropout": [0.0],
    }
    return [opennmt(python, job, precision, **like_dl4mt) for precision in opennmt_precisions(job)]


def ready(job: Job) -> Job:
    job.work.mkdir(parents=True, exist_ok=True)
    for language in ("en", "vi"):
        # They want a count beside each word, and add the special tokens themselves.
        words = (job.corpus / f"vocab.{language}").read_bytes().splitlines()[3:]
        (job.work / f"vocab.{language}").write_bytes(b"".join(word + b"\t1\n" for word in words))
    stub_unused_imports(job.work)
    return job


def stub_unused_imports(work: Path) -> None:
    """The rivals import these at start-up, for features that training does not use."""
    for module in ("fasttext", "spacy"):
        (work / f"{module}.py").touch()


def eole_trainer(name: str, python: str, config: dict[str, Any], job: Job, longest: int) -> Trainer:
    """For text whose tokens are between spaces."""
    # It would otherwise replace the mark with which SentencePiece starts a word.
    splitting = {"mode": "space", "no_substitution": True}
    on_spaces = {f"{side}_onmttok_kwargs": splitting for side in ("src", "tgt")}
    config = config | {
        "transforms": ["onmt_tokenize", "filtertoolong"],
        "transforms_configs": {
            "onmt_tokenize": on_spaces,
            "filtertoolong": _length_limits(longest),
        },
    }
    return _trainer(name, [python, "-m", "eole.bin.main", "train"], config, job)


def opennmt(python: str, job: Job, precision: str, **changes: Any) -> Trainer:
    model = {
        "encoder_type": "brnn",
        "layers": 2,
        "hidden_size": job.units,
        "word_vec_size": job.units,
        "model_dtype": precision,
        "save_model": str(job.work / "opennmt"),
    }
    config = _data(job) | _length_limits(_LONGEST) | _recipe(job) | model | changes
    config["transforms"] = ["filtertoolong"]
    return _trainer(f"OpenNMT-py {precision}", [python, "-m", "onmt.bin.train"], config, job)


def eole(python: str, job: Job, precision: str, model: dict[str, Any], **changes: Any) -> Trainer:
    training = _recipe(job) | {"compute_dtype": precision, "model_path": str(job.work / "eole")}
    embeddings = model["embeddings"] | {"word_vec_size": job.units}
    config = _data(job) | {
        "training": training | changes,
        "model": model | {"hidden_size": job.units, "embeddings": embeddings},
    }
    return eole_trainer(f"Eole {precision}", python, config, job, _LONGEST)


def _data(job: Job) -> dict[str, Any]:
    files = {"path_src": str(job.corpus / "train.en"), "path_tgt": str(job.corpus / "train.vi")}
    return {
        "data": {"train": files},
        "src_vocab": str(job.work / "vocab.en"),
        "tgt_vocab": str(job.work / "vocab.vi"),
        "save_data": str(job.work / "data"),
        "overwrite": True,
        "seed": 1,
        "report_every": job.steps_per_report,
    }


def _length_limits(longest: int) -> dict[str, Any]:
    # Their target length counts BOS and EOS.
    return {"src_seq_length": longest, "tgt_seq_length": longest + 2}


def _recipe(job: Job) -> dict[str, Any]:
    return {
        "batch_type": "sents",
        "batch_size": 128,
        # Sorting the whole corpus at once gives them as little padding as they can have.
        "bucket_size": 140_000,
        "optim": "sgd",
        "learning_rate": 1.0,
        "max_grad_norm": 5,
        "dropout": [0.2],
        "train_steps": _STEPS,
        "valid_steps": _STEPS,
        "save_checkpoint_steps": _STEPS,
        # Loader processes help a GPU, and would only take cores from a CPU.
        "num_workers": 2 if job.gpu else 0,
        "world_size": 1,
        "gpu_ranks": [0] if job.gpu else [],
    }


def _trainer(name: str, command: list[Any], config: dict[str, Any], job: Job) -> Trainer:
    path = job.work / f"{name.replace(' ', '-')}.yaml"
    path.write_text(json.dumps(config), encoding="utf-8")  # JSON is also YAML.
    return Trainer(name, [*command, "-config", path], _SPEED, environment(job.work))


def environment(work: Path) -> dict[str, str]:
    search_path = os.pathsep.join(filter(None, [str(work), os.environ.get("PYTHONPATH")]))
    # OpenNMT-py's checkpoints are pickles.
    return {"PYTHONPATH": search_path, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
