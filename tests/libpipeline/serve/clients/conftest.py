from contextlib import ExitStack, closing

import pytest
import tiny
from harness import Server, Triton, Worker

DTYPES = ["bool", "uint8", "int16", "uint64", "int64", "float16", "float32", "float64", "object"]


@pytest.fixture(autouse=True, scope="session")
def own_environment(tmp_path_factory):
    """Keeps converted models out of the user's cache, and requests away from any proxy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "*")
        patch.setenv("LANGSMITH_TRACING", "false")
        yield


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A repository that no test changes."""
    folder = tmp_path_factory.mktemp("models")
    tiny.scale(folder / "scale.onnx")
    tiny.spin(folder / "spin.onnx")
    tiny.total(folder / "total")
    tiny.encoder(folder / "embed")
    tiny.encoder(folder / "rerank", reranks=True)
    for dtype in DTYPES:
        tiny.identity(folder / f"{dtype}.onnx", dtype)
    return folder


@pytest.fixture(scope="session")
def server(own_environment, models):
    with closing(Server("--repository", models, f"chat={tiny.LANGUAGE_MODEL}")) as shared:
        yield shared


@pytest.fixture(params=["http", "grpc"])
def protocol(request):
    return request.param


@pytest.fixture
def triton(server, protocol):
    with Triton(server, protocol) as client:
        yield client


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    return lambda *words: cleanup.enter_context(closing(Server(*words)))


@pytest.fixture
def start_worker(cleanup):
    return lambda *words, **options: cleanup.enter_context(closing(Worker(*words, **options)))
