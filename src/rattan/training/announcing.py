"""What `train` tells the user before the first update."""

from rattan.display import Display, duration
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


def describe_corpus(prepared: Prepared, display: Display, *, is_dev_held_out: bool) -> None:
    corpus = prepared.corpus
    changes = "".join(f", {count:,} {reason}" for reason, count in corpus.changes.items())
    origin = "held out" if is_dev_held_out else "given"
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
            display.say(
                f"Warning: many {name} tokens are unknown. "
                "A larger vocabulary or --subword-option bpe would cover them."
            )
