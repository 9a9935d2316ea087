"""Turn what users pass into clean arrays and numbers, or into an error that names the cause."""
