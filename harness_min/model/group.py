"""Gather the calls that compute the same thing at different sizes. Each group is one problem."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness_min.model.layout import Layout
from harness_min.model.program import unique
from harness_min.model.sample import Sample
from harness_min.model.values import Values

# Every verdict checks and times each shape. Calls at rarer ones stay with the original.
MOST_SHAPES = 16

Lengths = tuple[int, ...]  # one number in each of a group's samples


@dataclass
class Group:
    samples: list[Sample]
    layouts: list[Layout]

    @property
    def ms(self) -> float:
        return sum(sample.ms * len(sample.calls) for sample in self.samples)

    @property
    def least_ms(self) -> float:
        return sum(sample.least_ms * len(sample.calls) for sample in self.samples)

    @functools.cached_property
    def names(self) -> list[str]:
        taken: set[str] = set()
        return [unique(name, taken) for name in self.samples[0].call.names]

    def values(self, place: int) -> Values:
        return functools.reduce(operator.or_, (sample.values[place] for sample in self.samples))

    def lengths(self, place: int) -> list[Lengths]:
        return list(zip(*(s.call.specs[place].shape for s in self.samples), strict=True))

    def extents(self, place: int) -> list[Lengths]:
        found = (self.layouts[place].extents(s.call.specs[place]) or [] for s in self.samples)
        return list(zip(*found, strict=True))

    def sizes(self) -> list[str | None]:
        """Write each of the program's sizes from its inputs' shapes, where that can be done."""
        known: dict[Lengths, str] = {}
        for lengths, text in self._expressions():
            known.setdefault(lengths, text)
        wanted = zip(*(sample.call.sizes for sample in self.samples), strict=True)
        return [
            "1" if set(n) == {1} else known.get(n, str(n[0]) if len(set(n)) == 1 else None)
            for n in wanted
        ]

    def admits(self, sample: Sample) -> bool:
        if _kind(sample) != _kind(self.samples[0]):
            return False
        joined = Group([*self.samples, sample], self.layouts)
        for place, (layout, x) in enumerate(zip(self.layouts, sample.call.specs, strict=True)):
            if layout.extents(x) is None:
                return False
            # An axis is expanded in every sample, or in none.
            for lengths, extents in zip(joined.lengths(place), joined.extents(place), strict=True):
                if set(extents) != {1} and any(map(operator.lt, extents, lengths)):
                    return False
        return None not in joined.sizes()

    def _expressions(self) -> Iterator[tuple[Lengths, str]]:
        """Yield what a size may be, likeliest first: a length, a half, a product, a quotient."""
        axes = [
            (lengths, f"{name}.shape[{axis}]")
            for place, name in enumerate(self.names)
            for axis, lengths in enumerate(self.lengths(place))
            if min(lengths) > 0 and max(lengths) > 1
        ]
        yield from axes
        for lengths, text in axes:
            yield tuple(n // 2 for n in lengths), f"{text} // 2"
        # Among sizes that never changed, these would match by chance alone.
        for (a, first), (b, second) in itertools.permutations(axes, 2):
            if len(set(a)) > 1:
                yield tuple(map(operator.mul, a, b)), f"{first} * {second}"
                yield tuple(map(operator.floordiv, a, b)), f"{first} // {second}"


def groups(samples: Sequence[Sample]) -> list[Group]:
    """An axis of one element tells nothing of a layout, so samples with the fewest go first."""
    found: list[Group] = []
    for sample in sorted(
        samples, key=lambda s: (sum(x.shape.count(1) for x in s.call.specs), -s.ms * len(s.calls))
    ):
        if home := next((group for group in found if group.admits(sample)), None):
            home.samples.append(sample)
        else:
            found.append(Group([sample], list(map(Layout.of, sample.call.specs))))
    for group in found:
        group.samples = sorted(group.samples, key=lambda s: -s.ms * len(s.calls))[:MOST_SHAPES]
    return found


def _kind(sample: Sample) -> object:
    specs = [(len(x.shape), x.offset, x.dtype, x.device, x.has_gradient) for x in sample.call.specs]
    return sample.call.program.key, specs, sample.changes
