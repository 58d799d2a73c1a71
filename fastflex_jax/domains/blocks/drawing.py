"""States drawn as blocks."""

from markupsafe import Markup

from fastflex_jax.domains.blocks.world import COLOURS, State

_SIDE = 18
# A fill, and an ink for the colour's initial, which tells blocks apart without their colour.
_PAINTS = (("#5fd4e8", "#000"), ("#7a4a21", "#fff"), ("#d7263d", "#fff"), ("#ffa630", "#000"))


def draw_state(state: State | None, before: State | None = None) -> Markup:
    """Piles that differ from those `before` are shaded, and stand on a thick line."""
    if state is None:
        return Markup("<em>no valid state</em>")
    floor = _SIDE * max(1, *map(len, state))
    lefts = [index * (_SIDE + 2) for index in range(len(state))]
    ground = "".join(f"M{x} {floor + 1}h{_SIDE}" for x in lefts)
    shapes = [f'<path d="{ground}" stroke="#888" stroke-width="2"/>']
    pairs = zip(lefts, state, before or (), strict=False)
    if changed := [x for x, pile, was in pairs if pile != was]:
        shade = "".join(f"M{x} 0h{_SIDE}v{floor}h-{_SIDE}z" for x in changed)
        marks = "".join(f"M{x} {floor + 3}h{_SIDE}" for x in changed)
        shapes.append(f'<path d="{shade}" fill="#e4e0f5"/>')
        shapes.append(f'<path d="{marks}" stroke="#4b3aa3" stroke-width="5"/>')
    # One shape and one text for all the blocks of a colour keep large states small.
    for colour, (fill, ink) in enumerate(_PAINTS):
        corners = [
            (x, floor - level * _SIDE)
            for x, pile in zip(lefts, state, strict=True)
            for level, block in enumerate(pile, start=1)
            if block == colour
        ]
        if corners:
            boxes = "".join(f"M{x} {y}h{_SIDE}v{_SIDE - 1}h-{_SIDE}z" for x, y in corners)
            xs, ys = zip(*((str(x + _SIDE // 2), str(y + 13)) for x, y in corners), strict=True)
            shapes.append(
                f'<path d="{boxes}" fill="{fill}"/><text x="{" ".join(xs)}" y="{" ".join(ys)}" '
                f'fill="{ink}">{COLOURS[colour][0] * len(corners)}</text>'
            )
    label = "; ".join(" ".join(COLOURS[colour] for colour in pile) or "empty" for pile in state)
    return Markup(
        f'<svg role="img" aria-label="{label}" width="{len(state) * (_SIDE + 2)}" '
        f'height="{floor + 6}" font-size="12" text-anchor="middle">{"".join(shapes)}</svg>'
    )
