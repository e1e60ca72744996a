"""Benchmarks with targets. README.md has their methods and results."""

import os

# Keeps google-auth from probing for a metadata server: only loopback may be called.
os.environ["NO_GCE_CHECK"] = "true"
