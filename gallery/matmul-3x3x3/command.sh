evolve run matmul --set shape=3x3x3 --set ring=Z --set seconds=1 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 23 --attempts 8 --out runs/matmul-3x3x3
