evolve run matmul --set shape=5x5x5 --set ring=Z --set seconds=120 --set starts=1 --set inherit=true --operators tune --concurrency 1 --workers 1 --target 93 --attempts 4 --out runs/matmul-5x5x5
