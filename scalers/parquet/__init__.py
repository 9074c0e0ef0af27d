"""Parquet footers, page headers and chunk splicing. Knows bytes, not scaling."""
