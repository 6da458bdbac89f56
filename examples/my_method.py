"""A segmenter and a meta-learner of your own. From this folder:

fewmed benchmark DATA --method my_method:NearestIntensity
fewmed train DATA --out RUN --fold 0 --meta my_method:SignStep
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from fewmed.fewshot.segmenter import Segmenter
from fewmed.fewshot.support import Support
from fewmed.meta.learners import MetaLearner
from fewmed.scans.scan import Array, Scan
from fewmed.training.state import State


class NearestIntensity(Segmenter):
    """Each voxel takes the label whose mean intensity in the first support is nearest."""

    def learn(self, supports: Sequence[Support], unlabelled: Sequence[Scan]) -> None:
        first = supports[0]
        image, labels = first.image.voxels[list(first.known)], first.known_labels()
        self.labels = np.unique(labels)
        self.means = np.array([image[labels == value].mean() for value in self.labels])

    def label(self, scan: Scan, slices: Sequence[int] | None) -> Array:
        nearest = np.abs(scan.voxels[..., None] - self.means).argmin(-1)
        return np.asarray(self.labels[nearest])

    def state_dict(self) -> State:  # these two make --save and --workers work
        return {"labels": self.labels, "means": self.means}

    def load_state_dict(self, state: State) -> None:
        self.labels, self.means = state["labels"], state["means"]


class SignStep(MetaLearner):
    """A step of learnt length along the softened sign of the gradient."""

    def initial(self, param: Tensor) -> list[Tensor]:
        return [param.new_tensor(self.inner_rate / 10)]

    def direction(self, gradient: Tensor, factors: list[Tensor]) -> Tensor:
        return factors[0] * (100 * gradient).tanh()
