"""Checks the requests on clusters, pools and instance groups, and renders the replies."""
