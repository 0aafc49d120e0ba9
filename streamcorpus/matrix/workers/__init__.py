"""Where cells are examined: in supervised processes here or on a Dask cluster, or through a gateway."""
