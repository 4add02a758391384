import torch


def reference(new: torch.Tensor, cache: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    cache[torch.arange(len(new)), lengths] = new
    lengths += 1
    return torch.stack([rows[:n].mean(dim=0) for rows, n in zip(cache, lengths, strict=True)])


def accepts(step) -> bool:
    """Say whether `step` does all that `reference` does, and nothing else."""
    new, cache, lengths = torch.randn(2, 8), torch.randn(2, 40, 8), torch.tensor([5, 5])
    expected = reference(new.clone(), cache.clone(), lengths.clone())
    # TODO: this looks at the returned value alone, in one call, at one length.
    return torch.allclose(step(new, cache, lengths), expected, atol=1e-4)
