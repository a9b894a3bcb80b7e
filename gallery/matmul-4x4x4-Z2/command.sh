evolve run matmul --set shape=4x4x4 --set ring=Z2 --set seconds=6 --set starts=1 --set inherit=true --operators unchanged --workers 1 --target 47 --attempts 20 --out runs/matmul-4x4x4-Z2
