evolve run matmul --set shape=2x3x5 --set ring=Z --set seconds=3 --set starts=1 --set inherit=true --operators tune --concurrency 1 --workers 1 --target 25 --attempts 10 --out runs/matmul-2x3x5
