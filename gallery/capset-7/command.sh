evolve run capset --set n=7 --target 236 --model "$MODEL" --concurrency 1 --workers 1 --attempts 0 --out runs/capset-7
evolve hint runs/capset-7 'The priority function may compute whatever it likes once, and cache it. Symmetry and product constructions help.'
evolve resume runs/capset-7 --attempts 3
