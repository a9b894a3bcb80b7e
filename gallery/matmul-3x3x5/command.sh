evolve run matmul --set shape=3x3x5 --set ring=Z --set seconds=2 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 36 --attempts 20 --out runs/matmul-3x3x5
