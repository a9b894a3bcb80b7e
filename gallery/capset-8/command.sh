evolve run capset --set n=8 --target 512 --model "$MODEL" --concurrency 1 --workers 1 --attempts 0 --out runs/capset-8
evolve hint runs/capset-8 'The priority function may compute whatever it likes once, within ten seconds, and cache it. Symmetry and product constructions help.'
evolve resume runs/capset-8 --attempts 4
