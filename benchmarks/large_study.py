"""Trains on 500 generated bags of 15,000 x 1,536 features, on a service with one thread.

python -m benchmarks.large_study

The bags would take 46 GB, so each is an HDF5 file that links to its own stretch of one file of tiles.
"""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import psutil

from tests.running_service import running_service

BAGS, TILES, WIDTH, LESION_TILES, COLUMNS = 500, 15_000, 1536, 60, 120
ROW_BYTES = 4 * WIDTH


def write_bags(folder: Path) -> str:
    """Return their table. Every second bag begins with a lesion, whose tiles are shifted by 8 deviations."""
    random = np.random.default_rng(0)
    random.standard_normal((2 * TILES, WIDTH), np.float32).tofile(normal := folder / "normal.raw")
    shifted = random.standard_normal((TILES, WIDTH), np.float32) + np.float32(8 / WIDTH**0.5)
    shifted.tofile(lesion := folder / "lesion.raw")
    corners, rows = 256 * np.column_stack(np.divmod(np.arange(TILES), COLUMNS)), ["slide,label"]
    for number in range(BAGS):
        start, count = number * (TILES // BAGS - 1) * ROW_BYTES, LESION_TILES * (number % 2)
        parts = [(lesion, start, count * ROW_BYTES), (normal, start, (TILES - count) * ROW_BYTES)]
        with h5py.File(folder / f"bag_{number}.h5", "w") as file:
            file.create_dataset("features", (TILES, WIDTH), "f4", external=[it for it in parts if it[2]])
            file["coords"] = corners
        rows.append(f"bag_{number}.h5,{'tumour' if count else 'normal'}")
    return "\n".join(rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        (bags := Path(work, "bags")).mkdir()
        table = write_bags(bags)
        with running_service(Path(work, "data"), threads=1, slide_folders=bags) as service:
            options = {"name": "large", "negative_class": "normal", "encoder": "drawn", "tile_um": 128}
            study, started = service.start_study(service.add_cohort(table), **options), time.monotonic()
            supervisor, peak_bytes, stages = psutil.Process(service.process.pid), 0, []
            while not (job := service.job(study))["ended_at"]:
                family = [supervisor, *supervisor.children(recursive=True)]
                usage = [it.as_dict(["memory_info", "cpu_times"]) for it in family if it.is_running()]
                peak_bytes = max(peak_bytes, sum(it["memory_info"].rss for it in usage))
                running = service.http.get("/jobs", params={"kind": "any", "status": "running"}).json()[
                    "items"
                ]
                if (stage := [it["progress"]["stage"] for it in running]) not in stages[-1:]:
                    stages.append(stage)
                    print(
                        f"{time.monotonic() - started:5.0f} s, {peak_bytes / 1e9:.2f} GB: {stage}", flush=True
                    )
                time.sleep(1)
            cpu_seconds = sum(sum(it["cpu_times"][:2]) for it in usage)
    print(f"It {job['status']} after {job['attempts']} rounds: {job['error'] or job['summary']['score']}")
    print(
        f"All the service's processes took {cpu_seconds:.0f} s of CPU, and at most {peak_bytes / 1e9:.2f} GB."
    )


if __name__ == "__main__":
    main()
