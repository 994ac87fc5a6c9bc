"""What every stage shares: arrays, random streams, kernels, threads and limits."""
