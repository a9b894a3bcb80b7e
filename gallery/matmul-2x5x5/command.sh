evolve run matmul --set shape=2x5x5 --set ring=Z --set seconds=4 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 40 --attempts 10 --out runs/matmul-2x5x5
