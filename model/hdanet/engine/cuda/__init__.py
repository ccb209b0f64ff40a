"""The GPU's backend, and HDANet as Triton kernels. Features are (B, H, W, C) in fp16, and sums are made in fp32."""
