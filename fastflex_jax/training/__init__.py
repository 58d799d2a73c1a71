"""One supervised loop for every model: data parallel, sharded and resumable."""
