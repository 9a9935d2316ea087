"""Threads, progress bars, and the limits of the host process."""
