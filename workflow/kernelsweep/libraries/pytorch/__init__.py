"""PyTorch, on our buffers. Each family of ops has a module of adapters here, under its name."""
