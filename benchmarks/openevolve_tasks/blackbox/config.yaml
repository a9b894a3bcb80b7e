prompt:
  system_message: |
    Improve an optimiser that has very few evaluations to spend.

    `minimise(function, dimensions, budget, rng)` looks for the minimum of `function` in the box from -5 to 5.
    `function` takes a NumPy vector, and may be called `budget` times, which is 40 for each dimension. A further
    call raises an exception that ends the run, and costs nothing. The lowest value seen counts, so nothing need be
    returned. `rng` is a NumPy generator, and the only source of randomness that you may use.

    There are eight unknown functions of 4 to 10 dimensions, each shifted, and most rotated. They may be badly
    conditioned, curved, kinked, stepped or have many local minima. A function scores the number of powers of ten
    by which you shrink the gap to its minimum, from the gap at the box's centre, and at most 8. The score is the mean
    over the functions, with two runs of each.

    Use only the standard library and NumPy, and keep well under the limit of 20 seconds in all.
evaluator:
  timeout: 20
