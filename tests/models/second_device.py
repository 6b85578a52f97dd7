"""A stand-in for a GPU: tensors that are computed on the CPU, report another device, and refuse to mix."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
_TRANSFERS = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class DeviceMixError(RuntimeError):
    pass


class OnDevice(torch.Tensor):
    """Like a CUDA tensor, it has no `numpy()`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        wrapper = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
        )
        torch._C._set_conj(wrapper, values.is_conj())
        wrapper.held = values
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise DeviceMixError("a tensor was left on the device after training")

    def tolist(self):
        return self.cpu().tolist()


class SecondDevice(TorchDispatchMode):
    operations = 0
    """Those that ran on the device."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        from_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
        to_device = kwargs["device"] == DEVICE if kwargs.get("device") else from_device
        if not (from_device or to_device):
            return operation(*args, **kwargs)
        # CUDA takes CPU scalars anywhere, and CPU indices into a tensor on the device.
        exempt = {id(index) for index in args[1]} if operation in _INDEXING else set()
        on_cpu = [t for t in tensors if not isinstance(t, OnDevice) and t.dim() and id(t) not in exempt]
        if from_device and on_cpu and operation not in _TRANSFERS:
            raise DeviceMixError(f"{operation} got tensors on two devices")
        self.operations += 1
        held_args, held_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
        result = operation(*held_args, **held_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if operation is aten.copy_.default:
            return args[0]
        if not to_device:
            return result
        return return_and_correct_aliasing(operation, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result))
