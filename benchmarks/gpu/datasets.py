"""Writes the benchmark's tables on first use, as a folder of files with pyarrow's defaults."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from tables import Columns, mortgage, wide

FILE_CELLS = 14_000_000


def mortgage_with_gaps(rows: int, random: np.random.Generator) -> Columns:
    columns = mortgage(rows, random)
    for name in ("dti", "balance"):
        columns[name] = np.where(random.random(rows) < 0.05, np.nan, columns[name])
    return columns | {"uneven": random.lognormal(0, 3, rows)}


TABLES: dict[str, Callable[[int, np.random.Generator], Columns]] = {
    "mortgage": mortgage,
    "gaps": mortgage_with_gaps,
    "wide": wide,
}


@dataclass(frozen=True)
class Dataset:
    rows: int
    table: str = "mortgage"
    format: str = "parquet"
    seed: int = 1

    def write(self, cache: Path) -> Path:
        folder = cache / f"{self.table}-{self.rows}-{self.seed}-{self.format}"
        # Spark's marker, which the trainer and pyarrow both skip.
        if (folder / "_SUCCESS").exists():
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make = TABLES[self.table]
        files = -(-self.rows * len(make(100, np.random.default_rng(0))) // FILE_CELLS)
        save = pyarrow.parquet.write_table if self.format == "parquet" else pyarrow.csv.write_csv

        def write_file(index: int) -> None:
            rows = self.rows * (index + 1) // files - self.rows * index // files
            columns = make(rows, np.random.default_rng([self.seed, index]))
            save(pa.table(columns), folder / f"{index:05}.{self.format}")

        with ThreadPoolExecutor() as pool:
            list(pool.map(write_file, range(files)))
        (folder / "_SUCCESS").touch()
        return folder
