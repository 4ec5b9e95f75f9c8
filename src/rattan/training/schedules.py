"""The learning rate at each step."""

from rattan.settings.schema import TrainingSettings

# The share of the run after which decay starts, as a fraction, and the number of its stages.
_DECAYS = {"luong234": (2, 3, 4), "luong5": (1, 2, 5), "luong10": (1, 2, 10)}


def learning_rate(step: int, settings: TrainingSettings) -> float:
    """The rate of the update numbered `step`, counted from 0."""
    rate = settings.learning_rate
    if step < settings.warmup_steps:
        rate *= 0.01 ** ((settings.warmup_steps - step) / settings.warmup_steps)
    if settings.decay_scheme != "none":
        numerator, denominator, stages = _DECAYS[settings.decay_scheme]
        start = settings.num_train_steps * numerator // denominator
        period = max(1, (settings.num_train_steps - start) // stages)
        rate *= 0.5 ** (max(0, step - start) // period)
    return rate
