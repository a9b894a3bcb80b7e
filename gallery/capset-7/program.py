# EVOLVE-BLOCK-START
def priority(el, n):
    """Two Hill caps and the weight-one vectors, in three parallel hyperplanes."""
    if n < 7:
        return float(0 not in el)
    layer, v = el[0], el[1:7]
    if 2 in el[7:]:
        return 0.0
    support = {i for i in range(6) if v[i]}
    if layer == 0:
        return float(len(support) == 1)
    if len(support) == 6:
        return float(v.count(2) % 2 == 0)
    if len(support) == 3:
        # The 2-(6,3,2) design, developed modulo 5 with the point 5 fixed.
        block = any(support == {i, (i + 1) % 5, k} for i in range(5) for k in (5, (i + 3) % 5))
        return float(block == (layer == 1))
    return 0.0
# EVOLVE-BLOCK-END
