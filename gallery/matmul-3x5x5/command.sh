evolve run matmul --set shape=3x5x5 --set ring=Z --set seconds=16 --set starts=1 --set inherit=true --operators tune --concurrency 1 --workers 1 --target 58 --attempts 8 --out runs/matmul-3x5x5
