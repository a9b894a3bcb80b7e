evolve run circles --set n=181 --set seconds=40 --program gallery/circles-118/program.py --operators unchanged --concurrency 1 --workers 1 --attempts 2 --out runs/circles-181
