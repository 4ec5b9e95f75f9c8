"""What makes every model fast: devices, products, the scan, compilation and CUDA graphs."""
