"""The interpretation of a table of named columns, whichever file or array it came from."""
