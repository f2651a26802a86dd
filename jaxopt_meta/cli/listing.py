"""What `jaxopt-meta list` prints."""

import itertools
import textwrap

from jaxopt_meta.optimizers import catalogue
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.problems.definitions import SUITES


def listing(width: int) -> str:
    def entry(name: str, text: str) -> str:
        return textwrap.fill(text, max(width, 40), initial_indent=f"  {name:<9}", subsequent_indent=" " * 11)

    lines = ["Optimizers, with their defaults (change one like peao:groups=4)"]
    for name, kind in REGISTRY.items():
        lines.append(
            entry(name, f"{catalogue.title(kind)} (it {kind.caveat})" if kind.caveat else catalogue.title(kind))
        )
        lines.append(entry("", " ".join(catalogue.defaults(kind))))
    lines += ["", "Suites, numbered as in the organisers' code"]
    for name, functions in SUITES.items():
        for dims, group in itertools.groupby(functions.items(), lambda item: item[1].dims):
            first, *others = (number for number, _ in group)
            span = f"F{first}-F{others[-1]}" if others else f"F{first}"
            lines.append(entry(name if first == 1 else "", f"{span:<8} at dim {', '.join(map(str, dims))}"))
    return "\n".join(lines)
