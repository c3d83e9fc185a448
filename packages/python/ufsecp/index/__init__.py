"""A tweak index: a folder of Parquet files that belongs to no wallet. docs/index.md gives the format."""
