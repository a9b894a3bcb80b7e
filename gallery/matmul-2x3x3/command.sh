evolve run matmul --set shape=2x3x3 --set ring=Z --set seconds=1 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 15 --attempts 4 --out runs/matmul-2x3x3
