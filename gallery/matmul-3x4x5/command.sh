evolve run matmul --set shape=3x4x5 --set ring=Z --set seconds=12 --set starts=1 --set inherit=true --operators tune --concurrency 1 --workers 1 --target 47 --attempts 8 --out runs/matmul-3x4x5
