"""When a group of clusters, or one pool, has failed and what it tries next."""
