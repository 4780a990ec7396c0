"""Makes the machine code of every kernel for a Mac's ARM64, runs none, and prints their names."""

import os
import platform

os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")

import llvmlite.binding as llvm
import numba
import numpy as np

from harmonium._backends.numba import compiling

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
MACHINE = llvm.Target.from_triple("arm64-apple-macosx").create_target_machine("apple-m1", opt=0)
_BITS = np.zeros((192, 3), np.uint64)
RESULTS = {
    "scale_for": 1.0,
    "steps": (1, 1.0, _BITS, _BITS),
    "run": _BITS,
}  # those on which Python then acts


def for_arm(function):
    dispatcher = compiling.inner(function)

    def call(*arguments):
        n_versions = len(dispatcher.overloads)
        dispatcher.get_call_template(tuple(map(numba.typeof, arguments)), {})
        for result in list(dispatcher.overloads.values())[n_versions:]:
            module = result.library._get_module_for_linking().clone()
            module.triple, module.data_layout = MACHINE.triple, str(MACHINE.target_data)
            for each in module.functions:  # Numba's runtime has been made for this CPU already
                if not each.is_declaration and each.name.startswith(("NRT_", "nrt_")):
                    each.linkage = "available_externally"
            assert MACHINE.emit_object(module)
            print(function.__qualname__)
        return RESULTS.get(function.__name__)

    return call


compiling.compiled, compiling.cache_folder, platform.machine = for_arm, str, lambda: "arm64"
from harmonium._backends.numba.everything import compile_all  # noqa: E402

compile_all()
