import pytest


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def emulated(request):
    """The stand-in's devices, for tests that watch or limit their memory."""
    if not request.config.getoption("--emulate-gpu"):
        pytest.skip("this looks inside the emulation")
    from .fake_cupy import cuda

    return cuda


@pytest.fixture
def real_card(request):
    if request.config.getoption("--emulate-gpu"):
        pytest.skip("this needs a real GPU")
