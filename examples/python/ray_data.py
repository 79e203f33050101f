"""Classifies pictures with Ray Data, whose actors each load their own copy of a pipeline.

pip install 'ray[data]'
python examples/python/ray_data.py
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import stagewise
from numpy.typing import NDArray

MODEL = Path(__file__).parents[1] / "fashion_mnist/model.onnx"

Batch = dict[str, NDArray[Any]]


class Classify:
    """Ray pickles the pipeline for each actor, where it loads with the first batch."""

    def __init__(self, pipeline: stagewise.Pipeline) -> None:
        self.pipeline = pipeline

    def __call__(self, batch: Batch) -> Batch:
        results = self.pipeline.map({"image": image[np.newaxis]} for image in batch["image"])
        return {"id": batch["id"], "logits": np.concatenate([one["logits"] for one in results])}


@contextmanager
def local_ray() -> Iterator[Any]:
    """A Ray that stays on this machine. On a cluster, `import ray` and `ray.init()` will do."""
    with tempfile.TemporaryDirectory() as folder:
        # Without this file Ray asks the clouds' metadata services, even with its statistics off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = folder
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # On Linux too, this makes it take the loopback address and look for no other.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        ray.init("local", num_cpus=3, include_dashboard=False, _temp_dir=folder)
        try:
            yield ray
        finally:
            ray.shutdown()


def main() -> None:
    images = np.random.default_rng(0).random((256, 1, 28, 28), np.float32)
    # Ray counts one core for each actor.
    with stagewise.load(MODEL, threads=1) as pipeline, local_ray() as ray:
        pictures = ray.data.from_items([{"id": n, "image": one} for n, one in enumerate(images)])
        rows = pictures.map_batches(
            Classify,
            fn_constructor_args=(pipeline,),
            batch_size=32,
            compute=ray.data.ActorPoolStrategy(size=2),
        ).take_all()

        found = np.stack([row["logits"] for row in sorted(rows, key=lambda row: row["id"])])
        here = Classify(pipeline)({"id": np.arange(len(images)), "image": images})
        np.testing.assert_array_equal(found, here["logits"])
        print(f"Ray's actors classified {len(rows)} pictures, just as this process does.")


if __name__ == "__main__":
    main()
