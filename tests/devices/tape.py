"""A stand-in for a CUDA graph: recording changes nothing, and a replay runs no Python of the step."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.n_replays = [], [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a read by the host"
        if operation._schema.is_mutable:
            self.overwritten.append((arguments[0], arguments[0].clone()))
        result = operation(*arguments, **options or {})
        if not operation.is_view:
            self.calls.append((operation, arguments, options or {}, result))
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
