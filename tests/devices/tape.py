"""A stand-in for a CUDA graph: recording changes nothing, and a replay skips the step's Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.n_replays = [], [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a read by the host"
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*arguments, **options or {})
        if operation._schema.is_mutable:
            self.overwritten.append((arguments[0].detach(), arguments[0].clone()))
        result = operation(*arguments, **options or {})
        # Aliases keep their shapes, whatever is done to the originals.
        aliases = tree_map_only(torch.Tensor, torch.detach, (arguments, options or {}, result))
        self.calls.append((operation, *aliases))
        return result

    def replay(self):
        self.n_replays += 1
        for operation, arguments, options, buffer in self.calls:
            buffer.copy_(operation(*arguments, **options))


def recorder(tapes):
    def record(work):
        tapes.append(tape := Tape())
        with tape:
            results = work()
        for tensor, before in reversed(tape.overwritten):
            tensor.copy_(before)
        return results, tape.replay

    return record
