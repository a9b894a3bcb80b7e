evolve run circles --set n=155 --set seconds=40 --program gallery/circles-118/program.py --operators unchanged --concurrency 1 --workers 1 --attempts 1 --out runs/circles-155
