"""Upload a big file with a stock tus client, kill -9 the gateway halfway, and resume.

python -m benchmarks.big_upload [--gigabytes 5]
"""

import argparse
import hashlib
import random
import re
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tusclient.client import TusClient
from tusclient.exceptions import TusCommunicationError

from tests.running_service import TOKEN, api_client, environment
from tests.servers import gateway_program

_BLOCK_BYTES = 2**20


@dataclass
class Outcome:
    resumed_at: int
    is_intact: bool
    peak_mb: float


def upload_across_a_kill(data_dir, size_bytes, model):
    gateway = gateway_program(env=environment(data_dir))
    client = TusClient(f"{gateway.url}/uploads", headers={"Authorization": f"Bearer {TOKEN}"})
    with tempfile.NamedTemporaryFile(dir=data_dir.parent) as file:
        sha256 = _fill(file, size_bytes)
        options = {"file_path": file.name, "chunk_size": size_bytes // 11}
        peaks_mb = []

        def kill_halfway():
            while sum(path.stat().st_size for path in data_dir.glob("uploads/*/data")) < size_bytes / 2:
                time.sleep(0.001)
            peaks_mb.append(_peak_mb(gateway))
            gateway.kill()

        try:
            gateway.start()
            first = client.uploader(metadata={"filename": "big.svs", "model": model}, **options)
            killer = threading.Thread(target=kill_halfway, daemon=True)
            killer.start()
            with suppress(TusCommunicationError):
                first.upload(stop_at=size_bytes * 10 // 11)
            killer.join(timeout=60)
            gateway.start()
            second = client.uploader(url=first.url, **options)
            resumed_at = second.offset
            second.upload()
            with api_client(gateway.url) as http:
                [slide] = http.get("/slides").json()["items"]
            peaks_mb.append(_peak_mb(gateway))
        finally:
            gateway.kill()
    [stored] = data_dir.glob("slides/*/*/slide.svs")
    with stored.open("rb") as file:
        is_intact = hashlib.file_digest(file, "sha256").hexdigest() == slide["sha256"] == sha256
    return Outcome(resumed_at, is_intact, max(peaks_mb))


def _fill(file, size_bytes):
    """No two blocks are alike, so a block that is lost, doubled or moved changes the digest."""
    noise, digest = random.Random(0).randbytes(_BLOCK_BYTES), hashlib.sha256()
    for start in range(0, size_bytes, _BLOCK_BYTES):
        block = (start.to_bytes(8) + noise)[: min(_BLOCK_BYTES, size_bytes - start)]
        file.write(block)
        digest.update(block)
    file.flush()
    return digest.hexdigest()


def _peak_mb(program):
    status = Path(f"/proc/{program.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=5)
    size_bytes = int(parser.parse_args().gigabytes * 1e9)
    with tempfile.TemporaryDirectory() as folder:
        outcome = upload_across_a_kill(Path(folder) / "data", size_bytes, model="lymph-node")
    print(f"Resumed at byte {outcome.resumed_at:,} of {size_bytes:,}")
    print("The checksum is", "right" if outcome.is_intact else "WRONG")
    print(f"The gateway's peak memory was {outcome.peak_mb:.0f} MB")
    raise SystemExit(not outcome.is_intact)


if __name__ == "__main__":
    main()
