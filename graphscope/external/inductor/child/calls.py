"""The calls that the script made of a compiled graph, kept so that they can be made again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from graphscope.external.inductor.child.session import SESSION

Results = dict[str, Any]  # outputs, inputs afterwards and gradients, by what a user would call them

_MAX_CALLS, _MAX_BYTES = 4, 1 << 30  # the first call is kept whatever its size
_SEED = 0

GRADIENT_OF = "the gradient of"  # how the name of such a result begins


class Call:
    """Copies of one call's arguments, with the modes that were on."""

    def __init__(self, arguments: Sequence[Any], modes_of: Call | None = None) -> None:
        self.arguments = copy_arguments(arguments)
        self.shapes = _shapes(arguments)
        tensors = [(n, each) for n, each in enumerate(arguments) if isinstance(each, torch.Tensor)]
        self.bytes = sum(each.numel() * each.element_size() for _, each in tensors)
        self._inner = {n for n, each in tensors if each.requires_grad and not each.is_leaf}
        devices = (kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind))
        self.autocast: dict[str, Any] = {kind: torch.get_autocast_dtype(kind) for kind in devices}
        self.has_grad: bool = torch.is_grad_enabled()
        self._is_inference: bool = torch.is_inference_mode_enabled()
        if modes_of is not None:
            self.autocast, self.has_grad = modes_of.autocast, modes_of.has_grad
            self._is_inference = modes_of._is_inference

    @contextmanager
    def modes(self) -> Iterator[None]:
        """Turn the modes of the call on."""
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(self._is_inference))
            stack.enter_context(torch.set_grad_enabled(self.has_grad))
            for kind, dtype in self.autocast.items():
                stack.enter_context(torch.autocast(kind, dtype))
            yield

    def fresh_arguments(self, *, in_float64: bool = False) -> list[Any]:
        """Copies that a run may change. A tensor that was no leaf may be written in place."""
        copies = copy_arguments(self.arguments, in_float64=in_float64)
        return [each.clone() if n in self._inner else each for n, each in enumerate(copies)]

    def run(
        self,
        function: Callable[..., Any],
        labels: Sequence[str],
        *,
        gradients: bool,
        in_float64: bool = False,
        watch: AbstractContextManager[Any] | None = None,
    ) -> Results:
        """Make the call again, and perhaps go on to the gradients of seeded cotangents.

        `watch` is a dispatch mode, which sees the graph's ops and none of ours.
        """
        torch.manual_seed(_SEED)
        watch = watch or nullcontext()
        with self.modes():
            arguments = self.fresh_arguments(in_float64=in_float64)
            with watch:
                outputs = torch.utils._pytree.tree_leaves(function(*arguments))
        results = {
            "the output" if len(outputs) == 1 else f"output {n}": each
            for n, each in enumerate(outputs)
        }
        inputs = [
            each
            for each in zip(labels, arguments, self.arguments, strict=True)
            if isinstance(each[1], torch.Tensor)
        ]
        for label, after, before in inputs:  # an unchanged copy is dropped, to save memory
            is_same = (
                after.layout == torch.strided
                and after.shape == before.shape
                and torch.equal(after, before.to(after.dtype))
            )
            results[f"the input {label}, after the call,"] = before if is_same else after
        wanted = {label: each for label, each, _ in inputs if each.requires_grad}
        ends = [each for each in outputs if getattr(each, "requires_grad", False)]
        if gradients and wanted and ends:
            cotangents = _cotangents(ends)
            with watch:
                found = torch.autograd.grad(
                    ends, list(wanted.values()), cotangents, materialize_grads=True
                )
            results |= {
                f"{GRADIENT_OF} {label}": each for label, each in zip(wanted, found, strict=True)
            }
        return results


def _cotangents(outputs: Sequence[Any]) -> list[Any]:
    """A seeded gradient for each output, whose values every float format holds exactly."""
    generator = torch.Generator().manual_seed(_SEED)
    return [
        ((torch.randint(16, each.shape, generator=generator) - 7.5) / 4).to(each)
        for each in outputs
    ]


def copy_arguments(arguments: Sequence[Any], *, in_float64: bool = False) -> list[Any]:
    """Copy tensors by their storage, so that strides and aliasing survive."""
    storages: dict[object, Any] = {}

    def copy(tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return tensor
        dtype = torch.float64 if in_float64 and tensor.is_floating_point() else tensor.dtype
        is_plain = (
            type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        )
        if is_plain and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg()):
            storage = tensor.untyped_storage()
            if (key := (storage._cdata, tensor.dtype)) not in storages:
                storages[key] = tensor.new_empty(0).set_(storage).to(dtype, copy=True)
            made = storages[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        else:
            made = tensor.detach().to(dtype, copy=True)
        return made.detach().requires_grad_(tensor.requires_grad)

    return list(map(copy, arguments))


def record_calls(run: Callable[..., Any], calls: list[Call]) -> Callable[..., Any]:
    """Wrap a compiled graph, so that its first two calls, and some with new shapes, are kept."""

    @functools.wraps(run)
    def recording(*arguments: Any) -> Any:
        if len(calls) < _MAX_CALLS and (
            not calls or calls[0].bytes * (len(calls) + 1) <= _MAX_BYTES
        ):
            with SESSION.observing("whether the results are right"):
                if len(calls) < 2 or _shapes(arguments) not in [each.shapes for each in calls]:
                    calls.append(Call(arguments))
        return run(*arguments)

    return recording


def _shapes(arguments: Sequence[Any]) -> list[Any]:
    return [each.shape for each in arguments if isinstance(each, torch.Tensor)]
