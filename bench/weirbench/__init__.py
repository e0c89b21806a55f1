"""Measures weir beside Tenzir, DuckDB and ClickHouse. Start at `cli`."""
