"""The command line. Numeric libraries are imported inside a command, never at the top."""
