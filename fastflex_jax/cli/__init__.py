"""The command line: the only part of the package that defines flags or prints."""
