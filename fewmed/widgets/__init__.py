from importlib.util import find_spec

if not find_spec("anywidget"):
    raise ImportError("the widgets need anywidget: install fewmed with its extra, '.[widgets]'")
