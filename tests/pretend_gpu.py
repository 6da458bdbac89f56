"""A device that computes on the CPU, but is as strict as a GPU, and records what crosses to and from it."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("xpu")
MIXES_DEVICES = {"__getitem__", "copy_"}


def on_device(value):
    return getattr(value, "on_pretend_gpu", False)


def names_device(value):
    return isinstance(value, (str, torch.device)) and str(value) == DEVICE.type


def tensors(*values):
    return [own for own in tree_leaves(values) if isinstance(own, Tensor)]


def marked(found, is_on_device):
    for own in tensors(found):
        own.on_pretend_gpu = is_on_device
    return found


class PretendGpu(TorchFunctionMode):
    """Within this context `DEVICE` exists. `sent` and `fetched` list the sizes of the copies."""

    def __init__(self):
        super().__init__()
        self.sent, self.fetched = [], []

    def _move(self, tensor, moved, to_device):
        if to_device != on_device(tensor):
            (self.sent if to_device else self.fetched).append(tensor.numel())
            moved = moved.clone()
        return marked(moved, to_device)

    def _property(self, func, tensor, *value):
        name = func.__self__.__name__
        if value:
            if name == "data":  # as `Module.to` moves a parameter
                marked(tensor, on_device(value[0]))
            return func(tensor, *value)
        if on_device(tensor) and name in ("device", "is_cpu"):
            return DEVICE if name == "device" else False
        return marked(func(tensor), on_device(tensor))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name in ("__get__", "__set__"):
            return self._property(func, *args)
        if name in ("_parse_to", "device", "_has_compatible_shallow_copy_type"):
            return func(*args, **kwargs)
        given, options = tensors(args, kwargs), [*args, *kwargs.values()]
        asked_for, is_there = any(map(names_device, options)), any(map(on_device, given))
        if asked_for:
            args = ["cpu" if names_device(own) else own for own in args]
            kwargs = tree_map(lambda own: "cpu" if names_device(own) else own, kwargs)
        if name in ("to", "cpu"):
            to_host = name == "cpu" or torch.device("cpu") in options[1:]
            to_device = asked_for or (on_device(given[-1]) and not to_host)
            return self._move(args[0], func(*args, **kwargs), to_device)
        if is_there and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device must be fetched before numpy can read it")
        if name == "__setitem__":  # indices may be on the host, but not the values
            given = tensors(args[0], args[2])
        on_host = [own for own in given if own.ndim and not on_device(own)]
        if is_there and on_host and (name not in MIXES_DEVICES or not on_device(args[0])):
            raise RuntimeError(f"{name} got tensors of two devices")
        return marked(func(*args, **kwargs), asked_for or is_there)
