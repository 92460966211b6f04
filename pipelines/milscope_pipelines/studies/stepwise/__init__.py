"""Runs a study as separate steps, which pass files to each other and so can run on different workers."""
