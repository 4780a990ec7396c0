"""Instructions for threads and memory, which Numba lacks or is slow to compile."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import cpu_has

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_PAIR = types.UniTuple(types.int64, 2)
# From (arguments, part, parts) to whether it failed.
_ENTRY = ir.FunctionType(ir.IntType(1), [_I64] * 3)


def _cell(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(v.locate(context, builder, signature, arguments)[0], _I64.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Atomically."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, arguments), "seq_cst", 8)

    return types.int64(array, index), codegen


@intrinsic
def swap(_typing: Any, array: Any, index: Any, _old: Any, _new: Any) -> Any:
    """Atomically, if the cell holds the old value. Gives whether it did."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _cell(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(cell, *arguments[2:], "seq_cst"), 1)

    return types.boolean(array, index, types.int64, types.int64), codegen


@intrinsic
def pause(_typing: Any) -> Any:
    """For some tens of nanoseconds."""

    def codegen(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        if platform.machine().lower() in ("aarch64", "arm64"):
            v.call(builder, "llvm.aarch64.isb", ir.VoidType(), _I32(15))
        elif cpu_has("sse2"):
            v.call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), codegen


def _on_lock(name: str, result: Any, *more: Any) -> Any:
    def emit(builder: Any, address: Any) -> None:
        v.call(builder, name, result, builder.inttoptr(address, cgutils.voidptr_t), *more)

    return v.unary(types.void, types.int64, emit)


acquire = _on_lock("PyThread_acquire_lock", _I32, _I32(1))
release = _on_lock("PyThread_release_lock", ir.VoidType())


def leading_to(run: Any) -> Any:
    """An instruction on (team, function, arguments), which calls `run(team, job)`.

    The job is the addresses of an entry to `function(part, *arguments)`, and of those arguments.
    """

    @intrinsic
    def instruction(_typing: Any, team: Any, function: Any, arguments: Any) -> Any:
        kinds = types.Tuple(tuple(map(types.unliteral, arguments)))
        leader, worker = _compile(run, team, _PAIR), _compile(function.dispatcher, _PAIR, *kinds)

        def codegen(context: Any, builder: Any, _signature: Any, given: Any) -> None:
            context.add_linking_libs([leader.library, worker.library])
            frame = cgutils.alloca_once_value(builder, _borrowed(kinds, given[2], builder))
            entry = _entry_to(worker, frame.type, context, builder.module)
            addresses = [builder.ptrtoint(pointer, _I64) for pointer in (entry, frame)]
            job = context.make_tuple(builder, _PAIR, addresses)
            context.call_internal(builder, leader.fndesc, leader.signature, [given[0], job])

        return types.void(team, function, kinds), codegen

    return instruction


def _compile(dispatcher: Any, *kinds: Any) -> Any:
    dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


def _entry_to(worker: Any, frame_type: Any, context: Any, module: Any) -> Any:
    entry = ir.Function(module, _ENTRY, module.get_unique_name("entry"))
    entry.linkage, builder = "internal", ir.IRBuilder(entry.append_basic_block())
    frame = builder.load(builder.inttoptr(entry.args[0], frame_type))
    given = (
        context.make_tuple(builder, _PAIR, entry.args[1:]),
        *cgutils.unpack_tuple(builder, frame),
    )
    status, _ = context.call_internal_no_propagate(builder, worker.fndesc, worker.signature, given)
    builder.ret(status.is_error)
    return entry


def _borrowed(kind: Any, value: Any, builder: Any) -> Any:
    """With arrays that count no references, as threads would contend for the counts."""
    if isinstance(kind, types.Array):
        return builder.insert_value(value, value.type.elements[0](None), 0)
    if isinstance(kind, types.BaseTuple):
        for index, member in enumerate(kind):
            own = _borrowed(member, builder.extract_value(value, index), builder)
            value = builder.insert_value(value, own, index)
    return value


@intrinsic
def run_part(_typing: Any, _job: Any, _part: Any, _n_parts: Any) -> Any:
    """Gives whether it failed."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        entry, frame = cgutils.unpack_tuple(builder, arguments[0])
        return builder.call(
            builder.inttoptr(entry, ir.PointerType(_ENTRY)), [frame, *arguments[1:]]
        )

    return types.boolean(_PAIR, types.int64, types.int64), codegen


@intrinsic
def empty(_typing: Any, shape: Any, dtype: Any) -> Any:
    """`np.empty`, starting on a cache line, so that no load straddles two."""
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def codegen(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lengths, element = (
            cgutils.unpack_tuple(builder, arguments[0]),
            context.get_data_type(kind.dtype),
        )
        strides = [_I64(context.get_abi_sizeof(element))]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], 64)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), element.as_pointer())
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, lengths, strides[1:], strides[-1], memory)
        return array._getvalue()  # noqa: SLF001

    return kind(types.UniTuple(types.int64, len(shape)), dtype), codegen
