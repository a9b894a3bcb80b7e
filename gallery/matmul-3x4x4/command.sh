evolve run matmul --set shape=3x4x4 --set ring=Z --set seconds=4 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 38 --attempts 20 --out runs/matmul-3x4x4
