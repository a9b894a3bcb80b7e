# EVOLVE-BLOCK-START
def choose(now, machine, machines, queue):
    """Start the job that is due first."""
    return min(range(len(queue)), key=lambda index: queue[index].due)


# EVOLVE-BLOCK-END
