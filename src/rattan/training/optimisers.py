"""Update rules, on one flat tensor of weights.

They are written here because those of torch.optim cannot all skip an update on a flag that stays
on the device. Each takes `gate`, which is 1, or 0 to leave everything as it is.
"""

from collections.abc import Sequence

from torch import Tensor

from rattan.settings.schema import TrainingSettings


class Optimiser:
    moments = 0
    """How many tensors of the weights' shape it keeps."""

    def direction(self, gradient: Tensor, moments: Sequence[Tensor], gate: Tensor) -> Tensor:
        """Update `moments` and give the way uphill. All are (n,); `gradient` may be overwritten."""
        return gradient

    def rate_factor(self, updates: Tensor) -> Tensor | float:
        """What the rate is multiplied by at the update of this number, counted from 1."""
        return 1.0


class Momentum(Optimiser):
    moments = 1

    def __init__(self, momentum: float) -> None:
        self.momentum = momentum

    def direction(self, gradient: Tensor, moments: Sequence[Tensor], gate: Tensor) -> Tensor:
        return moments[0].mul_(1 - gate * (1 - self.momentum)).add_(gradient)


class Adam(Optimiser):
    """As in TensorFlow, epsilon is added to the root before its bias is corrected."""

    moments = 2
    beta1, beta2, epsilon = 0.9, 0.999, 1e-8

    def direction(self, gradient: Tensor, moments: Sequence[Tensor], gate: Tensor) -> Tensor:
        mean, mean_square = moments
        mean.lerp_(gradient, gate * (1 - self.beta1))
        mean_square.lerp_(gradient.square_(), gate * (1 - self.beta2))
        return mean / mean_square.sqrt().add_(self.epsilon)

    def rate_factor(self, updates: Tensor) -> Tensor:
        factor: Tensor = (1 - self.beta2**updates).sqrt() / (1 - self.beta1**updates)
        return factor


class Adadelta(Optimiser):
    moments = 2
    rho, epsilon = 0.95, 1e-6

    def direction(self, gradient: Tensor, moments: Sequence[Tensor], gate: Tensor) -> Tensor:
        gradient_square, change_square = moments
        gradient_square.lerp_(gradient.square(), gate * (1 - self.rho))
        ratio = (change_square + self.epsilon).div_(gradient_square + self.epsilon)
        change = gradient.mul_(ratio.sqrt_())
        change_square.lerp_(change.square(), gate * (1 - self.rho))
        return change


def build_optimiser(settings: TrainingSettings) -> Optimiser:
    if settings.optimizer == "sgd":
        return Momentum(settings.momentum) if settings.momentum else Optimiser()
    return Adam() if settings.optimizer == "adam" else Adadelta()
