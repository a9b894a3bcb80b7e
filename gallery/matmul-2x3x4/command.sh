evolve run matmul --set shape=2x3x4 --set ring=Z --set seconds=1 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 20 --attempts 8 --out runs/matmul-2x3x4
