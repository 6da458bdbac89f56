"""`help()` is enough to call anything public."""

import inspect

import pytest

import fewmed

NAMES = [name for name in dir(fewmed) if name != "__version__"]


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_named_and_explained(name):
    public = getattr(fewmed, name)
    owners = public.__mro__ if inspect.isclass(public) else [public]
    text = " ".join(own.__doc__ or "" for own in owners if own.__module__.startswith("fewmed"))
    parameters = inspect.signature(public).parameters.values()
    assert public.__doc__
    assert [p.name for p in parameters if f"`{p.name}`" not in text] == []
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        assert "The settings are:" in text and "`: None" not in text
