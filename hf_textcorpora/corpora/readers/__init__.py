"""Readers of each file format. They yield Arrow tables and hold a few blocks of a file in memory."""
