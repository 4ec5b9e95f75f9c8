"""What `train` tells the user before the first update."""

from rattan.data.overlap import count_shared
from rattan.display import Display, duration, printable
from rattan.settings.resolve import flag
from rattan.training.cost import expected_seconds
from rattan.training.preparation import Prepared
from rattan.training.request import Request

_HIGH_UNKNOWN_RATE = 0.05
_WORTH_SAYING = (
    *("encoder_type", "num_layers", "num_units", "vocab_size", "dropout", "batch_tokens"),
    *("optimizer", "learning_rate", "num_train_steps"),
)


def announce_plan(request: Request, display: Display) -> None:
    settings = request.settings
    chosen = [
        f"{flag(name)} {getattr(settings, name)}"
        for name in _WORTH_SAYING
        if name in request.automatic and getattr(settings, name) is not None
    ]
    if chosen:
        display.say(f"Chose for this corpus and machine: {' '.join(chosen)}")
    seconds = expected_seconds(settings, request.work, request.machine)
    advice = "" if settings.minutes else " --minutes N fits it into N minutes."
    display.say(f"Expect training to take about {duration(seconds)}.{advice}")


def describe_corpus(request: Request, prepared: Prepared, display: Display) -> None:
    corpus, settings, first = prepared.corpus, request.settings, request.corpora.train.first
    if first.is_one_file:
        # Which columns were taken, and in which direction, shows best in an example.
        example = " → ".join(
            f"{printable(str(side)):.60}" for side in first.specimens[len(first.specimens) // 2]
        )
        display.say(
            f"From {settings.src or 'source'} to {settings.tgt or 'target'}, as in: {example}"
        )
    changes = "".join(f", {count:,} {reason}" for reason, count in corpus.changes.items())
    origin = "given" if request.corpora.dev else "held out"
    display.say(f"Corpus: {len(corpus):,} pairs{changes}; {len(prepared.dev):,} {origin} as dev.")
    if syntax := prepared.codec.syntax:
        display.say(f"Trees: {syntax.describe()}.")
    sides = zip(prepared.codec.sides.items(), (corpus.source, corpus.target), strict=True)
    for (name, tokeniser), sentences in sides:
        rate = sentences.unknown_rate()
        display.say(
            f"{name.capitalize()}: {'tokenised' if tokeniser.moses else 'plain'} text, "
            f"{len(tokeniser.vocabulary):,} vocabulary entries, {rate:.1%} of tokens unknown."
        )
        if rate > _HIGH_UNKNOWN_RATE:
            other_way = "" if settings.vocab_prefix else " or --subword-option bpe"
            display.say(
                f"Warning: many {name} tokens are unknown. "
                f"A larger vocabulary{other_way} would cover them."
            )
    for role, held_out in (("dev", request.corpora.dev and prepared.dev), ("test", prepared.test)):
        if held_out and (shared := count_shared(held_out.encoded.source, corpus.source)):
            display.say(
                f"Warning: {shared:,} of the {len(held_out):,} {role} sentences are also in the "
                "training data, which flatters the score."
            )
