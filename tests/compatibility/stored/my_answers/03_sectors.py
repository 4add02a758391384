SECTOR = 32  # bytes


def sectors(addresses: list[int], width: int) -> int:
    """How many sectors serve a warp whose threads each load `width` bytes at these addresses?"""
    return len(addresses) * width // SECTOR  # TODO: this is only the best case


def efficiency(addresses: list[int], width: int) -> float:
    """What share of the fetched bytes did some thread want?"""
    return 1.0  # TODO
