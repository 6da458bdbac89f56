from importlib.util import find_spec

if not find_spec("ipywidgets"):
    raise ImportError("the widgets need ipywidgets: install fewmed with its extra, '.[widgets]'")
