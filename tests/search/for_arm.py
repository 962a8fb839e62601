"""Prints the assembly of a leaf's dot product for the Arm CPU that Numba's variables name. Nothing is run."""

import llvmlite.binding as llvm

TRIPLE = "aarch64-unknown-linux-gnu"
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: TRIPLE
llvm.Target.from_default_triple = classmethod(lambda cls: cls.from_triple(TRIPLE))

import numpy as np  # noqa: E402
from knn_service.search.bytewise import LANES, dot4  # noqa: E402
from knn_service.search.simd import load, offset, store  # noqa: E402
from numba import njit  # noqa: E402


@njit("void(int32[::1], int32[::1], int32)", _nrt=False)
def add_dots(sums, codes, word):
    place = offset(sums, 0, np.int32)
    store(place, 0, dot4(load(place, 0, LANES), load(offset(codes, 0, np.int32), 0, LANES), word))


print(add_dots.inspect_asm(add_dots.signatures[0]))
