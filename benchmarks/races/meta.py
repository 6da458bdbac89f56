"""One second-order outer gradient of each meta-learner. Both sides are bound by the same products."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from timing import Race, size
from torch import Tensor

from fewmed.meta.learners import META_LEARNERS, MetaLearner

RATE = 0.01
Loss = Callable[[Tensor], Tensor]


def _slopes(value: Tensor, inputs: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(value, inputs, create_graph=True)


def _plain(name: str, weight: Tensor, xi: list[Tensor], train: Loss, val: Loss) -> Tensor:
    def kronecker(slope: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return RATE * left.T @ (left @ slope @ right.T) @ right

    if name == "bm-kfo":
        landed = weight - kronecker(*_slopes(train(weight), [weight]), *xi)
        for_train, for_val = _slopes(train(landed), xi), _slopes(val(landed), [*xi, landed])
        return landed - kronecker(
            for_val[-1], *(f - RATE * (a + b) for f, a, b in zip(xi, for_train, for_val))
        )
    (slope,) = _slopes((train(weight) + val(weight)) / 2, [weight])
    steps: dict[str, Callable[[], Tensor]] = {
        "maml": lambda: RATE * slope,
        "meta-sgd": lambda: xi[0] * slope,
        "meta-curvature": lambda: RATE * xi[0] @ slope @ xi[1],
        "meta-kfo": lambda: kronecker(slope, *xi),
    }
    return weight - steps[name]()


def _outer_gradient(
    learner: MetaLearner, weight: Tensor, data: Tensor, plain: str = ""
) -> tuple[Tensor, ...]:
    train, val, test = (partial(lambda x, w: (x @ w.T).tanh().square().mean(), x) for x in data)
    xi = learner.factors["w"]
    if plain:
        adapted = _plain(plain, weight, xi, train, val)
    else:
        adapted = learner.adapt({"w": weight}, lambda p: train(p["w"]), lambda p: val(p["w"]))["w"]
    return torch.autograd.grad(test(adapted), [weight, *xi])


def races(folder: Path) -> Iterator[Race]:
    for shape in [(40, 40), (256, 256), (256, 2048)]:
        weight = (torch.randn(shape) / shape[1] ** 0.5).requires_grad_()
        for name, kind in META_LEARNERS.items():
            ours = partial(
                _outer_gradient, kind({"w": weight}), weight, torch.randn(3, 1024, shape[1])
            )
            torch.testing.assert_close(ours(), ours(name))
            yield Race(
                name,
                f"{size(shape)} weights",
                ours,
                {"plain autograd": partial(ours, name)},
                None,
                5,
            )
