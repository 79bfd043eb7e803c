"""Files and databases to typed frames: the only code that knows formats and SQL dialects."""
