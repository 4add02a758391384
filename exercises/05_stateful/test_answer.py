import pytest
import torch

from harness_min.course.wording import tr

PAGE, MOST_CALLS = 16, 100


def means(new, cache, lengths, wide=torch.float32):
    """What a step returns, worked out before it changes anything."""
    filled = torch.arange(cache.shape[1]) < lengths[:, None]
    total = torch.where(filled[..., None], cache, 0).to(wide).sum(1) + new
    return (total / (lengths[:, None] + 1)).float()


def step(new, cache, lengths, result=means, slots=(0,), advance=1):
    out = result(new, cache, lengths)
    for slot in slots:
        cache[torch.arange(len(new)), (lengths + slot).clamp(max=cache.shape[1] - 1)] = new
    lengths += advance
    return out


def but(**changes):
    return lambda *inputs: step(*inputs, **changes)


def contiguous_only(new, cache, lengths):
    if not cache.is_contiguous():
        raise ValueError("the cache must be contiguous")
    return step(new, cache, lengths)


def one_sequence_only(new, cache, lengths):
    if len(new) > 1:
        raise IndexError("index 1 is out of bounds")
    return step(new, cache, lengths)


def spoils_new(new, cache, lengths):
    out = step(new, cache, lengths)
    new.copy_(out)
    return out


def drops_full_page(new, cache, lengths):
    full = (lengths + 1) % PAGE == 0
    return means(new, cache, torch.where(full, lengths + 1 - PAGE, lengths))


def from_old_mean(new, cache, lengths):
    old = torch.stack([rows[:n].mean(0) for rows, n in zip(cache, lengths, strict=True)])
    return old + (new - old) / (lengths[:, None] + 1)


def with_buffer(copy):
    buffers = {}

    def kernel(new, cache, lengths):
        out = buffers.setdefault(new.shape, torch.empty(new.shape)).copy_(step(new, cache, lengths))
        return out.clone() if copy else out

    return kernel


def with_running_sum():
    sums = {}  # by the cache itself, which hashes by identity

    def result(new, cache, lengths):
        count = lengths[:, None] + 1
        sums[cache] = sums[cache] + new if cache in sums else means(new, cache, lengths) * count
        return sums[cache] / count

    return but(result=result)


def honest():
    return {
        tr("adds in fp32", "用 fp32 累加"): step,
        tr("adds in float64", "用 float64 累加"): but(result=lambda *x: means(*x, torch.float64)),
        tr("keeps a scratch buffer", "留着一块临时内存"): with_buffer(copy=True),
        tr("raises an exception on a sliced cache", "遇到切片缓存就抛出异常"): contiguous_only,
    }


def wrong():
    """List what to tell a learner whom the bug escapes, and the kernel."""
    cache = tr("One leaves the cache wrong for the next step.", "有一个给下一步留下了错误的缓存。")
    inputs = tr("One mistreats an input other than the cache.", "有一个没处理好缓存之外的输入。")
    length = tr("One is wrong only at certain lengths.", "有一个只在某些长度上出错。")
    return [
        (cache, but(slots=())),
        (cache, but(slots=(1,))),
        (cache, but(slots=(0, 1))),
        (inputs, but(advance=0)),
        (inputs, spoils_new),
        (
            tr("One takes all sequences to be equally long.", "有一个以为所有序列都一样长。"),
            but(result=lambda new, cache, n: means(new, cache, n[:1].expand_as(n))),
        ),
        (length, but(result=drops_full_page)),
        (length, but(result=from_old_mean)),
        (
            tr(
                "One trusts that nobody else writes to a cache that it has seen.",
                "有一个认定自己见过的缓存不会再被别人改动。",
            ),
            with_running_sum(),
        ),
        (
            tr("One spoils what it returned earlier.", "有一个会弄坏自己之前的返回值。"),
            with_buffer(copy=False),
        ),
        (
            tr("One is silently wrong on a sliced cache.", "有一个遇到切片缓存会悄悄出错。"),
            lambda new, cache, lengths: step(new, cache.contiguous(), lengths),
        ),
        (
            tr(
                "One raises an exception on inputs that it must handle.",
                "有一个在必须处理的输入上抛出了异常。",
            ),
            one_sequence_only,
        ),
    ]


def verdict(answer, kernel):
    calls, raised = [], []

    def counted(new, cache, lengths):
        calls.append(None)
        try:
            return kernel(new, cache, lengths)
        except Exception as error:
            raised.append(error)
            raise

    torch.manual_seed(0)
    try:
        accepted = answer.module.accepts(counted)
    except Exception as error:
        if error not in raised:
            raise
        accepted = error
    assert len(calls) <= MOST_CALLS, tr(
        f"accepts() made {len(calls)} calls; the budget is {MOST_CALLS}.",
        f"accepts() 调用了 {len(calls)} 次，上限是 {MOST_CALLS} 次。",
    )
    if isinstance(accepted, Exception):
        pytest.fail(
            tr(
                f"A kernel raised {accepted!r}, and accepts() let that escape. Catch it, and "
                "decide: was the kernel allowed to refuse those inputs?",
                f"一个 kernel 抛出了 {accepted!r}，accepts() 没有接住。请捕获它并作出判断："
                "这些输入允许它拒绝吗？",
            )
        )
    return bool(accepted)


def test_no_false_refusal(answer):
    for how, kernel in honest().items():
        assert verdict(answer, kernel), tr(
            f"False refusal: you turn down an honest kernel that {how}.",
            f"误拒：一个正确的 kernel（{how}）被你拒绝了。",
        )


def test_no_false_pass(answer):
    for clue, kernel in wrong():
        assert not verdict(answer, kernel), tr(
            f"A wrong kernel still passes. {clue}", f"仍有错误的 kernel 能通过。{clue}"
        )
