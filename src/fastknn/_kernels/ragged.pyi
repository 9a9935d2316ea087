from .._results import Block, Floats, Indices

def note_sizes(block: Block, sizes: Indices) -> None: ...
def scatter(block: Block, places: Indices, all_rows: Indices, all_distances: Floats | None) -> None: ...
def merge(
    first_offsets: Indices,
    first_distances: Floats,
    second_offsets: Indices,
    second_distances: Floats,
    k: int,
    keeps_ties: bool,
) -> tuple[Indices, Indices]: ...
