"""Record live exchanges, through a reverse proxy or inside the process."""
