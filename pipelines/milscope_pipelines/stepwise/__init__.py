"""A study in steps that different workers may take, with files in between."""
