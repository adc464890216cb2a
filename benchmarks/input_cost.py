"""What reading, decoding and augmenting add to a training step, against one fixed batch. The two take turns.

The pictures are made up and written to a temporary folder, from which the system's cache serves them.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image
from workloads import caffe_step, solver_settings

import demitasse as dm
from demitasse import data, models, nn, optim


def resnet32_from_an_lmdb(folder):
    """Through `import caffe`, with a mean, a crop and a mirror."""
    import caffe

    generator = np.random.default_rng(0)
    with lmdb.open(str(folder), map_size=2**30) as database, database.begin(write=True) as transaction:
        for number in range(10_000):
            datum = caffe.io.array_to_datum(generator.integers(256, size=(3, 40, 40), dtype=np.uint8), number % 10)
            transaction.put(b"%08d" % number, datum.SerializeToString())
    solver = caffe.get_solver(
        solver_settings(
            "resnet32",
            type="Data",
            data_param={"source": str(folder), "backend": "LMDB", "batch_size": 128},
            transform_param={"crop_size": 32, "mirror": True, "mean_value": [128], "scale": 1 / 64},
        )
    )
    return lambda: solver.step(1), caffe_step("resnet32", fixed_batch=True)[0]


def resnet18_from_jpeg_files(folder):
    """Pictures of ImageNet's usual size and weight, 500x375 and about 110 KB, with its usual augmentation."""
    generator = np.random.default_rng(0)
    for number in range(512):
        coarse = Image.fromarray(generator.integers(256, size=(24, 32, 3), dtype=np.uint8)).resize((500, 375))
        pixels = np.asarray(coarse) + generator.normal(0, 16, (375, 500, 3))
        (folder / str(number % 8)).mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number % 8}/{number}.jpg", quality=93)
    pictures = data.folder(folder).shuffle().random_resized_crop(224).random_flip().normalize(0.45, 0.25)
    batches = pictures.batch(32).prefetch()
    stream = (batch for epoch in itertools.count() for batch in batches.epoch(epoch))
    trainer = dm.Trainer(models.resnet18(8), nn.cross_entropy, optim.SGD(1e-3, 0.9, weight_decay=5e-4))
    fixed = next(stream)
    return lambda: trainer.step(*next(stream)), lambda: trainer.step(*fixed)


def seconds(step, count):
    """An untimed step first takes up whatever the other side left running in the background."""
    step()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    os.environ.setdefault("GLOG_minloglevel", "1")
    dm.set_threads(args.threads)
    for case in resnet32_from_an_lmdb, resnet18_from_jpeg_files:
        with tempfile.TemporaryDirectory() as folder:
            steps = case(Path(folder))
            count = max(4, round(1 / min(seconds(step, 1) for step in steps)))
            pairs = [[seconds(step, count) for step in steps] for _ in range(args.rounds)]
        fed, still = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
        extra = statistics.median(a / b for a, b in pairs) - 1
        print(f"{case.__name__}: {fed:.0f} ms a step, {still:.0f} on a fixed batch; {extra:+.1%}", flush=True)


if __name__ == "__main__":
    main()
