"""Limits on other libraries' threads, when two fits overlap."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from harmonium._common.linalg import blas_threads


def overlapping(first, second, read):
    """The first block ends inside the second. Gives what each thread reads at each moment."""
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as two:
        one.submit(first.__enter__).result()
        two.submit(second.__enter__).result()
        both = one.submit(read).result()
        one.submit(first.__exit__, None, None, None).result()
        only_second = two.submit(read).result()
        two.submit(second.__exit__, None, None, None).result()
        return both, only_second, one.submit(read).result(), two.submit(read).result()


@pytest.mark.parametrize("limits", [(1, 1), (2, 1), (1, 2)])
def test_blas_keeps_to_the_lowest_limit_and_then_gets_its_threads_back(limits):
    blas = ThreadpoolController().select(threading_layer="pthreads")
    if not blas.lib_controllers:
        pytest.skip("needs a BLAS with one pool of threads")

    def read():
        (n_threads,) = {library.num_threads for library in blas.lib_controllers}
        return n_threads

    # In threads that end, as threadpoolctl lets only one living thread set a limit.
    with ThreadPoolExecutor(1) as pool:
        raised = pool.submit(blas.limit, limits=3).result()
    try:
        assert overlapping(*map(blas_threads, limits), read) == (1, limits[1], 3, 3)
    finally:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(raised.restore_original_limits).result()


def test_pytorch_gets_its_threads_back():
    torch = pytest.importorskip("torch")
    from harmonium._backends.device import Device

    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        blocks = Device().workers(), Device("torch:cpu", 1).backend()
        assert overlapping(*blocks, torch.get_num_threads) == (1, 1, 3, 3)
    finally:
        torch.set_num_threads(usual)
