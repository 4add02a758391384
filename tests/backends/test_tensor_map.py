"""What a tensor map accepts. A meta tensor goes through the same checks as one on a GPU."""

import pytest
import torch

from harness_min import cuda
from harness_min.backends.errors import LaunchError


def matrix(rows, cols, dtype=torch.bfloat16):
    return torch.empty(rows, cols, dtype=dtype, device="meta")


def test_rows_on_16_bytes_are_accepted_whatever_their_length():
    x = matrix(5, 24)[:, :19]
    assert cuda.tensor_map(x, [4, 8]).tensor is x


@pytest.mark.parametrize(
    ("x", "box", "swizzle", "words"),
    [
        (matrix(8, 12), (8, 8), 0, "aligned to 16 bytes"),
        (matrix(8, 16).t(), (8, 8), 0, "contiguous last axis"),
        (matrix(8, 16), (8,), 0, "one size per axis"),
        (matrix(8, 16), (8, 8), 16, "a swizzle in"),
        (matrix(8, 16, torch.int16), (8, 8), 0, "a dtype in"),
    ],
)
def test_what_tma_cannot_read_is_named(x, box, swizzle, words):
    with pytest.raises(LaunchError, match=words):
        cuda.tensor_map(x, box, swizzle)
