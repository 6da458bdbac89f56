"""Each module's `races(folder)` sets features against peers, at a small, a usual and a large size."""

import torch

# MONAI 1.6 is only imported if torch has this decorator, which none of the timed code uses.
vars(torch.jit).setdefault("interface", lambda kind: kind)

SCAN_SHAPES = [(9, 100, 120), (36, 256, 256), (90, 480, 540)]
