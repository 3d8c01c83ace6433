"""Record array work, simplify it, fuse it into kernels and replay it."""
