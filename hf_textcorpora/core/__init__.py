"""Arrays, tables, columns, counts and threads. Nothing here knows of text corpora."""
