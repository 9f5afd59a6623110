"""The readers of file formats, and the writer of the native one."""
