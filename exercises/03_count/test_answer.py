"""The expected counts come from running each operator on numbers that tally their arithmetic."""

import numpy

from harness_min.course.wording import tr

ITEMSIZES = (4, 2, 1)


class Tally:
    """An array element that counts every addition and multiplication it takes part in."""

    def __init__(self):
        self.flops = self.elements = 0
        self.outputs = []  # the elements that each kernel writes

    def __add__(self, other):
        self.flops += 1
        return self

    __radd__ = __mul__ = __rmul__ = __add__

    def tensor(self, *shape):
        return numpy.full(shape, self, dtype=object)

    def launch(self, kernel, *inputs):
        output = kernel(*inputs)
        self.outputs.append(output.size)
        self.elements += sum(tensor.size for tensor in (*inputs, output))
        return output


def explain(moved, tally, itemsize):
    """Name the mistake that gives exactly this count of bytes, if there is one."""
    output = tally.outputs[-1] * itemsize
    if moved == tally.elements:
        return tr(
            "Yours is the number of elements, and each of them takes itemsize bytes.",
            "你算出的是元素个数，而每个元素占 itemsize 字节。",
        )
    if moved != tally.elements * itemsize - output:
        return None
    if len(tally.outputs) > 1:  # t is as large as the output, so the count cannot tell them apart
        return tr(
            f"The missing {output} bytes are one pass over a tensor of x's size. Did you count "
            "writing t, reading it back, and writing the output?",
            f"少的 {output} 字节正好是 x 的大小。写 t、读回 t、写输出，都算上了吗？",
        )
    return tr(
        f"The missing {output} bytes are the size of the output. Writing a result moves bytes, "
        "just as reading an input does. Did you count it?",
        f"少的 {output} 字节正好是输出的大小。写出结果和读取输入一样要搬运数据，你算上了吗？",
    )


def compare(function, shape, tally, about_flops, about_bytes):
    for itemsize in ITEMSIZES:
        call = f"{function.__name__}{(*shape, itemsize)}"
        result = function(*shape, itemsize)
        assert isinstance(result, tuple | list) and len(result) == 2, tr(
            f"{call} returned {result!r}; return the pair (flops, bytes_moved).",
            f"{call} 返回了 {result!r}，应返回二元组 (flops, bytes_moved)。",
        )
        flops, moved = result
        assert flops == tally.flops, tr(
            f"{call} counts {flops} FLOPs, but running it takes {tally.flops}. {about_flops}",
            f"{call} 算出 {flops} FLOP，实际运行需要 {tally.flops}。{about_flops}",
        )
        needed = tally.elements * itemsize
        assert moved == needed, tr(
            f"{call} counts {moved} bytes, but {needed} bytes must move. ",
            f"{call} 算出 {moved} 字节，但需要搬运 {needed} 字节。",
        ) + (explain(moved, tally, itemsize) or about_bytes)


def test_fused(answer):
    for rows, cols in [(3, 5), (1, 7), (12, 1), (16, 33)]:
        tally = Tally()
        tally.launch(lambda x, bias: 2 * x + bias, tally.tensor(rows, cols), tally.tensor(cols))
        compare(
            answer.module.fused,
            (rows, cols),
            tally,
            tr("What happens to each element?", "每个元素经过了哪些运算？"),
            tr(
                "Count x, the output, and each element of bias once.",
                "x、输出和 bias 的每个元素各算一次。",
            ),
        )


def test_unfused(answer):
    for rows, cols in [(3, 5), (1, 7), (12, 1), (16, 33)]:
        tally = Tally()
        doubled = tally.launch(lambda x: 2 * x, tally.tensor(rows, cols))
        tally.launch(lambda t, bias: t + bias, doubled, tally.tensor(cols))
        compare(
            answer.module.unfused,
            (rows, cols),
            tally,
            tr(
                "Splitting a kernel in two changes no arithmetic.",
                "把一个 kernel 拆成两个，运算量不变。",
            ),
            tr(
                "How does t get from the first kernel to the second?",
                "t 是怎样从第一个 kernel 传到第二个的？",
            ),
        )


def test_matmul(answer):
    def product(a, b):
        return numpy.array([[sum(row * column) for column in b.T] for row in a])

    for m, k, n in [(2, 3, 5), (1, 16, 9), (7, 1, 4), (8, 8, 8)]:
        tally = Tally()
        tally.launch(product, tally.tensor(m, k), tally.tensor(k, n))
        compare(
            answer.module.matmul,
            (m, k, n),
            tally,
            tr(
                "Each term of each sum is one multiplication and one addition.",
                "每个和式的每一项都是一次乘法加一次加法。",
            ),
            tr(
                "At best each matrix crosses the bus once, however often it is used.",
                "理想情况下，三个矩阵不论用到多少次，都只搬运一遍。",
            ),
        )
