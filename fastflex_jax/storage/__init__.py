"""Files, tables, run folders and downloads."""
