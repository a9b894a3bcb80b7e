evolve run heilbronn --set seconds=8 --set longest=32 --target 0.036529 --model "$MODEL" --concurrency 1 --workers 1 --attempts 0 --out runs/heilbronn-11
evolve hint runs/heilbronn-11 'There is one core, and the machine is busy, so stop at `seconds` of processor time or at 3 x `seconds` on time.monotonic(), whichever comes first. Never return anything worse than `start`. Many cheap starts in C, with and without a mirror symmetry, and then an exact polish of the best, do better than polishing one basin.'
evolve resume runs/heilbronn-11 --attempts 4
