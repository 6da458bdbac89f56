"""Each module's `races(folder)` sets features against peers, at a small, a usual and a large size."""

SCAN_SHAPES = [(9, 100, 120), (36, 256, 256), (90, 480, 540)]
