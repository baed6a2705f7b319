"""Read rows from delimited text, workbooks and Parquet files."""
