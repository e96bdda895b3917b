"""MIOpen's calls for the ops other than convolution, in a module per family."""
