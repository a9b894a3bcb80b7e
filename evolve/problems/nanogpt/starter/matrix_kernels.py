"""The kernels that train_gpt.py imports from beside it."""

import torch


@torch.compile(dynamic=False, disable=not torch.cuda.is_available())
def orthogonalise(matrix):
    """Push every singular value towards one, by Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix).to(torch.bfloat16 if matrix.is_cuda else torch.float32)
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.T if tall else x
