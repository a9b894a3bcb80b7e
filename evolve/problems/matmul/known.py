"""The lowest published ranks of matrix multiplication. The order of a shape's sides plays no part."""

TABLE = "Perminov's FastMatrixMultiplication tables, 2026"
# Each shape, with its sides in rising order, has three ranks: over Z2, over Z, and over Q or C.
RANKS = {
    (2, 2, 2): (7, 7, 7),
    (2, 2, 3): (11, 11, 11),
    (2, 2, 4): (14, 14, 14),
    (2, 2, 5): (18, 18, 18),
    (2, 3, 3): (15, 15, 15),
    (2, 3, 4): (20, 20, 20),
    (2, 3, 5): (25, 25, 25),
    (2, 4, 4): (26, 26, 26),
    (2, 4, 5): (33, 33, 32),
    (2, 4, 7): (45, 45, 45),
    (2, 4, 8): (51, 51, 51),
    (2, 5, 5): (40, 40, 40),
    (2, 5, 6): (47, 47, 47),
    (3, 3, 3): (23, 23, 23),
    (3, 3, 4): (29, 29, 29),
    (3, 3, 5): (36, 36, 36),
    (3, 3, 6): (42, 42, 40),
    (3, 4, 4): (38, 38, 38),
    (3, 4, 5): (47, 47, 47),
    (3, 4, 6): (54, 54, 54),
    (3, 4, 7): (64, 64, 63),
    (3, 4, 8): (73, 73, 73),
    (3, 5, 5): (58, 58, 58),
    (3, 5, 6): (68, 68, 68),
    (3, 5, 7): (79, 79, 79),
    (4, 4, 4): (47, 49, 48),
    (4, 4, 5): (60, 61, 61),
    (4, 4, 6): (73, 73, 73),
    (4, 4, 7): (85, 85, 85),
    (4, 4, 8): (94, 96, 96),
    (4, 5, 5): (73, 76, 76),
    (4, 5, 6): (89, 90, 90),
    (5, 5, 5): (93, 93, 93),
    (6, 6, 6): (153, 153, 153),
}
_COLUMN_OF_RING = {"Z2": 0, "Z": 1, "Q": 2, "C": 2}
# This names who found a rank for a shape, where that is certain. Any other rank is credited to the table.
FINDERS = {
    ((2, 2, 2), 7): "Strassen 1969; optimal",
    ((2, 2, 3), 11): "Hopcroft and Kerr 1971",
    ((2, 3, 3), 15): "Hopcroft and Kerr 1971",
    ((2, 4, 5), 32): "AlphaEvolve 2025",
    ((3, 3, 3), 23): "Laderman 1976",
    ((3, 4, 5), 47): "AlphaTensor 2022",
    ((4, 4, 4), 47): "AlphaTensor 2022",
    ((4, 4, 4), 48): "AlphaEvolve 2025 over C; Dumas, Pernet and Sedoglavic 2025 over Q",
    ((4, 4, 4), 49): "Strassen's algorithm, twice",
    ((5, 5, 5), 93): "Moosbauer and Poole 2025",
    ((6, 6, 6), 153): "Moosbauer and Poole 2025",
}


def best_known(shape: tuple[int, int, int], ring: str) -> tuple[int, str] | None:
    """Return the lowest published rank for this shape and ring with its source, or None if none is listed."""
    shortest, middle, longest = sorted(shape)
    sides = (shortest, middle, longest)
    if sides not in RANKS:
        return None
    rank = RANKS[sides][_COLUMN_OF_RING[ring]]
    return rank, FINDERS.get((sides, rank), TABLE)
