"""A stand-in for a CUDA graph: recording changes nothing, and a replay skips the step's Python."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from harmonium._backends.torch.array import traffic


class NoReads(TorchDispatchMode):
    """Refuses the operations whose result, or its shape, the host would have to wait for."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert torch.Tag.data_dependent_output not in operation.tags, operation
        if torch.Tag.dynamic_output_shape in operation.tags:  # indexing has one only with a mask
            assert operation is torch.ops.aten.index.Tensor, operation
            assert all(x is None or x.dtype != torch.bool for x in arguments[1]), "a mask"
        return self.run(operation, arguments, options or {})

    def run(self, operation, arguments, options):
        return operation(*arguments, **options)


@contextmanager
def nothing_read(device):
    """On a card, PyTorch itself also watches for any wait."""
    n_reads, watch = (
        traffic.n_reads,
        torch.cuda.set_sync_debug_mode if device.type == "cuda" else id,
    )
    watch("error")
    try:
        with NoReads():
            yield
    finally:
        watch("default")
    assert traffic.n_reads == n_reads


class Tape(NoReads):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.n_replays = [], [], 0

    def run(self, operation, arguments, options):
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*arguments, **options)
        if operation._schema.is_mutable:
            target = options.get("out", arguments[0])
            self.overwritten.append((target.detach(), target.clone()))
        result = operation(*arguments, **options)
        # Aliases keep their shapes, whatever is done to the originals.
        aliases = tree_map_only(torch.Tensor, torch.detach, (arguments, options, result))
        self.calls.append((operation, *aliases))
        return result

    def replay(self):
        self.n_replays += 1
        for operation, arguments, options, buffers in self.calls:
            results = tree_leaves(operation(*arguments, **options))
            for buffer, result in zip(tree_leaves(buffers), results, strict=True):
                buffer.copy_(result)


def recorder(tapes):
    def record(work):
        tapes.append(tape := Tape())
        try:
            with tape:
                return work(), tape.replay
        finally:
            for tensor, before in reversed(tape.overwritten):
                tensor.copy_(before)

    return record
