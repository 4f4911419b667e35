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
def room(cupy, monkeypatch):
    """Return a function that sets the bytes to work in, and the share of the data that may be more."""
    from lsq_scale._backends.cuda import memory

    def room(least, share=10**9):
        monkeypatch.setattr(memory, "LEAST_ROOM", least)
        monkeypatch.setattr(memory, "SHARE", share)

    return room


@pytest.fixture
def real_card(request):
    if request.config.getoption("--emulate-gpu"):
        pytest.skip("this needs a real GPU")
