"""Writes Parquet files of uneven row groups with pyarrow, and prints what their footers say."""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

# The rows of each file and of its groups, and its compression.
FILES = [(1000, 300, "zstd"), (450, 150, "snappy"), (50, 50, "none")]


def main():
    folder = Path(sys.argv[1]) / "language=en"
    folder.mkdir(parents=True)
    random = np.random.default_rng(1)
    found = Counter()
    for number, (rows, group_rows, compression) in enumerate(FILES):
        texts = [random.bytes(length).hex() for length in random.integers(1, 900, rows)]
        table = pa.table({"id": range(rows), "text": texts})
        path = folder / f"part-{number}.parquet"
        parquet.write_table(
            table,
            path,
            row_group_size=group_rows,
            compression=compression,
            write_page_index=True,
        )
        footer = parquet.read_metadata(path)
        found.update(rows=footer.num_rows, row_groups=footer.num_row_groups)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            columns = map(group.column, range(group.num_columns))
            found.update(bytes=sum(it.total_compressed_size for it in columns))
    parquet.write_table(table.slice(0, 0), folder / "empty.parquet")
    print(json.dumps(found))


main()
