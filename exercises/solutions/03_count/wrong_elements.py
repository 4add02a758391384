"""Wrong: counts elements where bytes are asked for."""


def add(n: int, itemsize: int) -> tuple[int, int]:
    """x + y, done for you: two vectors are read and one is written."""
    return n, 3 * n * itemsize


def fused(rows: int, cols: int, itemsize: int) -> tuple[int, int]:
    """2 * x + bias, in one kernel."""
    return 2 * rows * cols, 2 * rows * cols + cols


def unfused(rows: int, cols: int, itemsize: int) -> tuple[int, int]:
    """t = 2 * x in one kernel, then t + bias in another."""
    # The same arithmetic, but t is written to global memory and read back.
    return 2 * rows * cols, (4 * rows * cols + cols) * itemsize


def matmul(m: int, k: int, n: int, itemsize: int) -> tuple[int, int]:
    """An m x k matrix times a k x n matrix."""
    return 2 * m * k * n, (m * k + k * n + m * n) * itemsize
