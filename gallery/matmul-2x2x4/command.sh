evolve run matmul --set shape=2x2x4 --set ring=Z --set seconds=1 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 14 --attempts 4 --out runs/matmul-2x2x4
