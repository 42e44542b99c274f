"""What Triton made of a kernel: its figures, its code, and the layouts that it chose."""
