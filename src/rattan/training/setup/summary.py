"""What `train` tells the user before the first update."""

from rattan.data.checks import faults_of
from rattan.data.encoded import SYNTHETIC
from rattan.data.overlap import count_shared
from rattan.display import Display, printable
from rattan.evaluation.metrics import bleu
from rattan.resources.memory import TranslationMemory
from rattan.settings.resolve import flag
from rattan.storage.model_folder import read_notes
from rattan.text.languages import Languages
from rattan.training.setup.config import RunConfig
from rattan.training.setup.prepare_data import PreparedRun
from rattan.training.validation import without_markup

_HIGH_UNKNOWN_RATE = 0.05
_PAIRS_TO_LEARN_A_LANGUAGE = 100_000
_MAX_PAIRS_TO_LOOK_UP = 300_000
_WORTH_SAYING = (
    *("encoder_type", "num_layers", "num_units", "vocab_size", "dropout", "batch_tokens"),
    *("optimizer", "learning_rate", "lora_rank", "num_train_steps"),
)


def announce_plan(run_config: RunConfig, display: Display) -> None:
    settings = run_config.settings
    chosen = [
        f"{flag(name)} {getattr(settings, name)}"
        for name in _WORTH_SAYING
        if name in run_config.automatic and getattr(settings, name) is not None
    ]
    if chosen:
        display.say(f"Chose for this corpus and machine: {' '.join(chosen)}")
    is_small = settings.adapt and run_config.stats.pairs < _PAIRS_TO_LEARN_A_LANGUAGE
    if is_small and settings.src and settings.tgt and not (run_config.parent or run_config.syntax):
        display.say("This corpus is small: --init-from opus-mt will likely do far better.")


def _lookup_bleu(run_config: RunConfig, prepared: PreparedRun) -> float | None:
    """Of the dev set, if each sentence got the translation of the nearest one in training."""
    corpus, dev, _ = run_config.corpora
    if corpus.line_count > _MAX_PAIRS_TO_LOOK_UP:
        return None
    memory = TranslationMemory(corpus if dev else corpus.hold_out(run_config.machine.threads)[0])
    nearest = (memory.nearest(source, 1) for source in prepared.dev.sources)
    outputs = [found[0].target if found else "" for found in nearest]
    return bleu(without_markup(outputs), without_markup(prepared.dev.references))


def compare_scores(run_config: RunConfig, prepared: PreparedRun, display: Display) -> None:
    """What training has gained over what the user had before."""
    if not (dev := read_notes(prepared.folder.weights_path).get("dev")):
        return
    scores = [f"this model {dev['bleu']:.1f}"]
    if (before := dict(prepared.folder.read_metric("dev_bleu")).get(0)) is not None:
        scores.append(f"the model it started from {before:.1f}")
    if (lookup := _lookup_bleu(run_config, prepared)) is not None:
        scores.append(f"the nearest match in the training corpus {lookup:.1f}")
    display.say(f"Dev {prepared.dev.label}: {'; '.join(scores)}.")


def describe_corpus(run_config: RunConfig, prepared: PreparedRun, display: Display) -> None:
    corpus, settings, first = prepared.corpus, run_config.settings, run_config.corpora.train.first
    if first.is_one_file:
        # Which columns were taken, and in which direction, shows best in an example.
        example = " → ".join(
            f"{printable(str(side)):.60}" for side in first.sample[len(first.sample) // 2]
        )
        display.say(
            f"From {settings.src or 'source'} to {settings.tgt or 'target'}, as in: {example}"
        )
    changes = "".join(f", {count:,} {reason}" for reason, count in corpus.changes.items())
    origin = "given" if run_config.corpora.dev else "held out"
    real = len(corpus) - corpus.changes.get(SYNTHETIC, 0)
    display.say(f"Corpus: {real:,} pairs{changes}; {len(prepared.dev):,} {origin} as dev.")
    languages = Languages(settings.src, settings.tgt)
    for one in run_config.corpora.all:
        where = " and ".join(map(str, dict.fromkeys(one.paths)))
        where += " (its files in order, as one)" * one.source_path.is_dir()
        for fault in faults_of(one.sample, languages, one.shift, one.duplicates, one.line_count):
            display.say(f"Warning: in {where}, {fault}")
    if syntax := prepared.codec.syntax:
        display.say(f"Trees: {syntax.describe()}.")
    sides = zip(prepared.codec.sides.items(), corpus.sides, strict=True)
    for (name, tokenizer), sentences in sides:
        rate = sentences.unknown_rate()
        display.say(
            f"{name.capitalize()}: {'tokenised' if tokenizer.moses else 'plain'} text, "
            f"{len(tokenizer.vocabulary):,} vocabulary entries, {rate:.1%} of tokens unknown."
        )
        if rate > _HIGH_UNKNOWN_RATE:
            other_way = "" if settings.vocab_prefix else " or --subword-option bpe"
            display.say(
                f"Warning: many {name} tokens are unknown. "
                f"A larger vocabulary{other_way} would cover them."
            )
    for role, held_out in (
        ("dev", run_config.corpora.dev and prepared.dev),
        ("test", prepared.test),
    ):
        if held_out and (shared := count_shared(held_out.encoded.source, corpus.source)):
            display.say(
                f"Warning: {shared:,} of the {len(held_out):,} {role} sentences are also in the "
                "training data, which flatters the score."
            )
