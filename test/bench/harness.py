"""What the benchmarks share. Import it first: it holds every library to one thread."""

import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import psycopg  # noqa: E402

# Models and data that are slow to make are kept here between runs.
CACHE = Path(os.environ.get("BENCH_CACHE", "build/bench"))
CACHE.mkdir(parents=True, exist_ok=True)
TABLES = CACHE / "tables.json"

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]


def connect() -> Connection:
    """A connection with tgraph installed, on one core."""
    connection = psycopg.connect(
        autocommit=True, options="-c max_parallel_workers_per_gather=0 -c jit=off"
    )
    connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
    return connection


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, with floats to three digits, and keeps the rows for the chart."""
    kept = []
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header), flush=True)
    for row in rows:
        cells = [f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else cell for cell in row]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        kept.append(dict(zip(header, cells, strict=True)))
    tables = json.loads(TABLES.read_text()) if TABLES.exists() else {}
    TABLES.write_text(json.dumps(tables | {title: kept}, default=str))
