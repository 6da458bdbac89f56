"""Medical image segmentation when labels are scarce. Each name is imported on first use."""

__version__ = "0.1.0"

import lazy_loader

# The names are listed once, in __init__.pyi, where editors and type checkers read them too.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# The widgets need an optional package, so `from fewmed import *` leaves them out.
__all__ = sorted(set(_names) - {"browse", "EchoBrowser", "LossExplorer", "SuperpixelExplorer"})
