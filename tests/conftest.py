import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from gritformer.ops.cpu import library
from gritformer.training import devices
from gritformer.training.devices import count_devices

if torch.cuda.is_available():
    torch.cuda.init()  # before `cpu_unless_asked` hides the GPUs from other processes
else:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores already
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRITFORMER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def cpu_unless_asked():
    """Most tests expect what only a CPU gives, such as equal bits. `all_devices` undoes this."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setattr(devices, "count_devices", lambda: {"cuda": 0, "mps": 0, "cpu": 1})
        yield


@pytest.fixture
def all_devices(monkeypatch):
    monkeypatch.setattr(devices, "count_devices", count_devices)


@pytest.fixture(scope="module", autouse=True)
def charts_only_where_they_are_looked_at(request):
    """Every run still plots its report's charts, but rendering them would take most of a tiny run's time."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name != "report":
            patch.setattr("gritformer.report.charts._source", lambda _: "")
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture
def kernel():
    if not library.instruction_sets():
        pytest.skip("the kernel is not built: that needs a C++ compiler")


@pytest.fixture(params=["torch", "cpu"])
def backend(request):
    if request.param == "cpu":
        request.getfixturevalue("kernel")
    return request.param
