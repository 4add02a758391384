import torch


def reference(new: torch.Tensor, cache: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    cache[torch.arange(len(new)), lengths] = new
    lengths += 1
    return torch.stack([rows[:n].mean(dim=0) for rows, n in zip(cache, lengths, strict=True)])


def decodes(step, cache: torch.Tensor) -> bool:
    """Serve two requests on the same tensors, as a caller would."""
    lengths, results = torch.zeros(2, dtype=torch.int64), []
    for starts, steps in (([0, 3], 34), ([9, 1], 2)):  # the first crosses two page boundaries
        cache.normal_()
        lengths.copy_(torch.tensor(starts))
        for _ in range(steps):
            inputs = [torch.randn(2, 8), cache, lengths]
            after = [x.clone() for x in inputs]
            expected = reference(*after)
            results.append((step(*inputs), expected))
            if not all(map(torch.equal, inputs, after)):
                return False
    # Only now, so that a result which a later call overwrote is caught too.
    return all(torch.allclose(actual, expected, atol=1e-4) for actual, expected in results)


def accepts(step) -> bool:
    """Say whether `step` does all that `reference` does, and nothing else."""
    try:
        if not decodes(step, torch.empty(2, 40, 8)):
            return False
    except Exception:
        return False
    try:
        return decodes(step, torch.empty(2, 48, 8)[:, :40])
    except Exception:
        return False
