"""A simulated GPU, for every Python that has this folder on its PYTHONPATH.

Tensors stay on the CPU. Those whose storage is marked claim to be on cuda:0, and obey CUDA's rules for
mixing devices and for NumPy. It shows nothing of streams, of memory or of a GPU's own rounding.
"""

import threading
from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
ACROSS_DEVICES = {
    "copy_",
    "_has_compatible_shallow_copy_type",
    "__set__",
    "expand_as",
    "view_as",
    "__setstate__",
}


def is_on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


def moved(tensor, to_gpu):
    if is_on_gpu(tensor) == to_gpu:
        return tensor
    return marked(tensor.clone()) if to_gpu else tensor.clone()


def check_devices(name, args, tensors):
    """Single numbers go anywhere, and so do a GPU tensor's indices and what is copied into a plain slice."""
    if name in ("__getitem__", "__setitem__"):
        indices = [each for each in tensors_in(args[1]) if each.dim()]
        is_gathered = indices or isinstance(args[1], list)
        tensors = [args[0], *(tensors_in(args[2:]) if is_gathered else []), *filter(is_on_gpu, indices)]
    if any(map(is_on_gpu, tensors)) and any(each.dim() and not is_on_gpu(each) for each in tensors):
        raise RuntimeError(
            f"Expected all tensors to be on the same device in {name}, but found cuda:0 and cpu"
        )


class SimulatedGpu(TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name
        tensors = tensors_in([*args, *kwargs.values()])
        from_gpu = any(map(is_on_gpu, tensors))
        if name in ("to", "type_as", "cuda", "cpu"):
            return self._move(name, args, kwargs)
        if name == "decode_jpegs_cuda":
            return marked([torch.ops.image.decode_jpeg(stream, args[1], False) for stream in args[0]])
        if name == "pin_memory":
            return args[0].clone()
        if from_gpu and name in ("device", "is_cuda", "is_cpu"):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[name]
        if from_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if kwargs.get("device") is not None and name != "_parse_to":
            to_gpu = torch.device(kwargs["device"]).type == "cuda"
            result = function(*args, **kwargs | {"device": CPU})
            return marked(result) if to_gpu and not tensors else moved(result, to_gpu)
        if name not in ACROSS_DEVICES:
            check_devices(name, args, tensors)
        result = function(*args, **kwargs)
        return marked(result) if from_gpu and name not in ACROSS_DEVICES else result

    def _move(self, name, args, kwargs):
        tensor, *target = args
        if name in ("cuda", "cpu"):
            return moved(tensor, name == "cuda")
        if target and isinstance(target[0], Tensor):
            return moved(tensor, is_on_gpu(target[0])).to(target[0].dtype)
        is_copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*target, **kwargs)
        to_gpu = device.type == "cuda" if device else is_on_gpu(tensor)
        result = moved(tensor, to_gpu).to(
            dtype=dtype, memory_format=layout or torch.preserve_format, copy=is_copy
        )
        return marked(result) if to_gpu else result


def install():
    run, autocast = threading.Thread.run, torch.autocast.__init__

    def run_simulated(thread):
        with SimulatedGpu():  # a mode holds for one thread
            run(thread)

    threading.Thread.run = run_simulated
    torch.autocast.__init__ = lambda self, _, *given, **named: autocast(self, "cpu", *given, **named)
    torch.cuda.device_count = lambda: 1
    torch.cuda.get_device_capability = lambda _=None: (7, 5)
    torch.cuda.get_device_name = lambda _=None: "a simulated GPU"
    torch.cuda.synchronize = lambda _=None: None
    torch.cuda.device = torch.cuda.stream = lambda _: nullcontext()
    torch.cuda.Stream = type(
        "Stream", (SimpleNamespace,), {"__init__": lambda *_: None, "synchronize": lambda _: None}
    )
    SimulatedGpu().__enter__()


install()
