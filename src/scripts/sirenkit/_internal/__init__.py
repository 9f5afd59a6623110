"""Utilities that contain no physics: files, validation, threads and devices."""
