evolve run matmul --set shape=2x4x5 --set ring=Z --set seconds=2 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 33 --attempts 10 --out runs/matmul-2x4x5
